// The parts of the module `pteron._native`, whose types are in pteron/_native.pyi.
#pragma once

#include <nanobind/nanobind.h>

#include "converter/core/error.h"

namespace pteron::python {

namespace nb = nanobind;

// As in the converter, errors are thrown. Each becomes an exception of pteron/_errors.py.
using converter::Check;
using converter::Fail;
using converter::Refuse;

// Takes the new reference that a function of Python's C API returns, or throws its error.
template <typename T = nb::object>
T Checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal<T>(result);
}

void BindConversion(nb::module_& module);
void BindInspection(nb::module_& module);
void BindProgram(nb::module_& module);
void BindSession(nb::module_& module);
void BindState(nb::module_& module);

}  // namespace pteron::python
