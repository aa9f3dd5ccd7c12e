"""What every export is tried on: one picture, and weights that give a spread of scores."""

import numpy as np


def picture(width, height, block=16):
    """Square blocks of random colours."""
    colours = np.random.default_rng(0).integers(256, size=(height // block, width // block, 3))
    return colours.astype(np.uint8).repeat(block, axis=0).repeat(block, axis=1)


def enliven(network, pixels):
    """Give a fresh detector, whose boxes all have the same tiny score, livelier weights."""
    import torch

    torch.manual_seed(0)
    network.eval()
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
            module.train()
        elif isinstance(module, torch.nn.Conv2d | torch.nn.Linear) and module.bias is not None:
            torch.nn.init.normal_(module.bias, 0, 0.1)
            torch.nn.init.normal_(module.weight, 0, 0.8 * module.weight[0].numel() ** -0.5)
    with torch.no_grad():  # Batch norm takes its statistics from this one picture.
        network(torch.tensor(pixels).permute(2, 0, 1)[None] / 255)
    return network.eval()


def letterboxed(image):
    """A picture that is wider than high, padded to a square as YOLO pads it."""
    margin = (image.shape[1] - image.shape[0]) // 2
    return np.pad(image, [(margin, margin), (0, 0), (0, 0)], constant_values=114)


def save_expected(image, xyxy, confidence, class_id, **more):
    """Write the framework's own answer beside the export."""
    np.savez(
        "expected.npz", image=image, xyxy=xyxy, confidence=confidence, class_id=class_id, **more
    )


def use_the_tracing_exporter():
    """Older packages were written for the exporter that was then PyTorch's default."""
    import torch

    export = torch.onnx.export
    torch.onnx.export = lambda *args, **options: export(*args, **options | {"dynamo": False})


def export_for_imagenet_input(network, output_names, dynamo):
    """Write model.onnx, and beside it the network's own first output for a picture."""
    import torch
    from torchvision.transforms.functional import normalize, to_tensor

    image = picture(160, 128)
    planes = normalize(to_tensor(image), [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])[None]
    torch.manual_seed(0)
    for module in network.modules():
        if hasattr(module, "reset_parameters"):
            module.reset_parameters()
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
    with torch.no_grad():  # Batch norm takes its statistics from these.
        network.train()(torch.cat([planes, planes.flip(2), 0.5 * planes.flip(3)]))
        output = network.eval()(planes)
    torch.onnx.export(network, (planes,), "model.onnx", output_names=output_names, dynamo=dynamo)
    output = output["out"] if isinstance(output, dict) else output
    np.savez("expected.npz", image=image, output=output[0].numpy())
