#include <stdexcept>

#include "bindings/arrays.hpp"

NB_MODULE(_native, module) {
    nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
        try {
            std::rethrow_exception(thrown);
        } catch (const std::invalid_argument& error) {
            const nb::object type = nb::module_::import_("boxwright.errors").attr("InputError");
            PyErr_SetString(type.ptr(), error.what());
        }
    });
    bw::bind_boxes(module);
    bw::bind_camera_buffers(module);
    bw::bind_edges(module);
    bw::bind_evaluate(module);
    bw::bind_quality(module);
    bw::bind_images(module);
    bw::bind_masks(module);
    bw::bind_oriented(module);
    bw::bind_pixels(module);
    bw::bind_plain_nms(module);
    bw::bind_regions(module);
    bw::bind_segmentations(module);
    bw::bind_widths(module);
}
