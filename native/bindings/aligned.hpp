// An input array whose values may be read through a pointer to their type.
//
// `np.frombuffer` at an odd offset, as after a message's header, gives an array that is not
// aligned. nanobind lets it through, and reading it is undefined, so it is copied first.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <cstdint>

namespace bw {

template <class Array>
struct Aligned : Array {};

}  // namespace bw

namespace nanobind::detail {

template <class Array>
struct type_caster<bw::Aligned<Array>> {
    NB_TYPE_CASTER(bw::Aligned<Array>, make_caster<Array>::Name)

    template <class Flags>
    bool from_python(handle given, Flags flags, cleanup_list* cleanup) noexcept {
        make_caster<Array> caster;
        if (!caster.from_python(given, flags, cleanup)) return false;
        if (reinterpret_cast<uintptr_t>(caster.value.data()) % alignof(typename Array::Scalar)) {
            const object copy = steal(PyObject_CallMethod(given.ptr(), "copy", nullptr));
            if (!copy.is_valid()) PyErr_Clear();
            if (!copy.is_valid() || !caster.from_python(copy, flags, cleanup)) return false;
        }
        static_cast<Array&>(value) = std::move(caster.value);
        return true;
    }
};

}  // namespace nanobind::detail
