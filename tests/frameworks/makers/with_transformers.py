"""Usage: with_transformers.py FAMILY. Writes model.onnx and expected.npz here."""

import sys

import torch
import transformers
from samples import enliven, picture, save_expected

family = sys.argv[1]
backbone = transformers.ResNetConfig(depths=[1] * 4, out_features=["stage4"])
small_detr = {"backbone_config": backbone, "encoder_layers": 1, "decoder_layers": 1}
options = {
    "Detr": small_detr,
    "ConditionalDetr": small_detr | {"num_queries": 100},
    "Yolos": {"num_hidden_layers": 1, "image_size": [128, 160]},
    "RTDetr": {"num_queries": 50, "decoder_layers": 1},
}[family]
image = picture(160, 128)
config = getattr(transformers, f"{family}Config")(num_labels=3, **options)
network = enliven(getattr(transformers, f"{family}ForObjectDetection")(config), image)
processor = getattr(transformers, f"{family}ImageProcessorPil")(do_resize=False)
pixels = processor(image, return_tensors="pt")["pixel_values"]
with torch.no_grad():
    (found,) = processor.post_process_object_detection(
        network(pixels), 0.05, target_sizes=[(128, 160)]
    )
save_expected(image, found["boxes"], found["scores"], found["labels"])


class Outputs(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.network = network

    def forward(self, pixel_values):
        outputs = self.network(pixel_values)
        return outputs.logits, outputs.pred_boxes


names = {"input_names": ["pixel_values"], "output_names": ["logits", "pred_boxes"]}
torch.onnx.export(
    Outputs().eval(), (pixels,), "model.onnx", dynamo=False, opset_version=17, **names
)
