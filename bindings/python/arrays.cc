#include "bindings/python/arrays.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include <cstring>

#include "base/cast.h"
#include "base/status.h"

namespace pteron::python {
namespace {

using Code = nb::dlpack::dtype_code;

struct ElementType {
  DType dtype;
  int number;  // NumPy's
  char kind;   // NumPy's, which unlike the number is the same for `long` and `long long`
  Code code;   // DLPack's
};

constexpr ElementType kTypes[] = {{DType::kFloat32, NPY_FLOAT32, 'f', Code::Float},
                                  {DType::kInt64, NPY_INT64, 'i', Code::Int},
                                  {DType::kInt32, NPY_INT32, 'i', Code::Int},
                                  {DType::kBool, NPY_BOOL, 'b', Code::Bool},
                                  {DType::kUInt8, NPY_UINT8, 'u', Code::UInt},
                                  {DType::kInt8, NPY_INT8, 'i', Code::Int},
                                  {DType::kFloat16, NPY_FLOAT16, 'f', Code::Float},
                                  {DType::kFloat64, NPY_FLOAT64, 'f', Code::Float},
                                  {DType::kInt16, NPY_INT16, 'i', Code::Int},
                                  {DType::kUInt16, NPY_UINT16, 'u', Code::UInt},
                                  {DType::kUInt32, NPY_UINT32, 'u', Code::UInt},
                                  {DType::kUInt64, NPY_UINT64, 'u', Code::UInt},
                                  {DType::kComplex64, NPY_COMPLEX64, 'c', Code::Complex},
                                  {DType::kComplex128, NPY_COMPLEX128, 'c', Code::Complex},
                                  // NumPy only carries these, as integers of their size.
                                  {DType::kBFloat16, NPY_UINT16, '\0', Code::Bfloat}};

template <typename Predicate>
const ElementType* FindType(Predicate matches) {
  const ElementType* found = std::ranges::find_if(kTypes, matches);
  return found == std::end(kTypes) ? nullptr : found;
}

DType InNumpy(DType dtype) { return dtype == DType::kBFloat16 ? DType::kFloat32 : dtype; }

int NumberOf(DType dtype) {
  const ElementType* type = FindType([&](const ElementType& each) { return each.dtype == dtype; });
  if (type == nullptr) Refuse("NumPy has no type ", dtype);
  return type->number;
}

// At the first array, so that the `pteron` program starts without NumPy and its threads.
void ImportNumpy() {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
}

PyArrayObject* AsArray(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }

// `strides` are in bytes, and null if it is row-major.
nb::object ArrayOver(const void* data, DType dtype, const Shape& shape, const npy_intp* strides,
                     int flags) {
  npy_intp sizes[kMaxRank];
  std::ranges::copy(shape, sizes);
  return Checked(PyArray_New(&PyArray_Type, shape.rank(), sizes, NumberOf(dtype), strides,
                             const_cast<void*>(data), 0, flags, nullptr));
}

template <typename Size>
Shape ShapeOf(const Size* sizes, size_t rank) {
  PTERON_EXPECT(rank <= kMaxRank, "it has ", rank, " dimensions, above the limit of ", kMaxRank);
  Shape shape;
  for (size_t dim = 0; dim < rank; ++dim) shape.push_back(sizes[dim]);
  return shape;
}

bool IsUntyped(nb::handle value) {
  return PyList_Check(value.ptr()) || PyTuple_Check(value.ptr()) ||
         PyArray_IsAnyScalar(value.ptr());
}

nb::object Typed(const nb::object& array, DType dtype) {
  const nb::object typed = Checked(PyArray_Cast(AsArray(array), NumberOf(InNumpy(dtype))));
  const bool may_round =
      !PyArray_ISCOMPLEX(AsArray(array)) ? IsFloating(RealPartOf(dtype)) : IsComplex(dtype);
  PTERON_EXPECT(
      may_round || nb::cast<bool>(nb::module_::import_("numpy").attr("array_equal")(array, typed)),
      "its values do not fit ", dtype);
  return typed;
}

// A PyTorch tensor as a DLPack capsule, and any other as it is. PyTorch's `__dlpack__` takes
// microseconds, refuses a tensor with a gradient, and forgets that one is lazily negated.
nb::object Exportable(nb::handle tensor) {
  if (!nb::hasattr(tensor, "resolve_neg")) return nb::borrow(tensor);
  // Guarded by the GIL.
  static nb::handle to_dlpack;
  try {
    if (!to_dlpack.is_valid())
      to_dlpack = nb::getattr(nb::module_::import_("torch.utils.dlpack"), "to_dlpack").release();
    return to_dlpack(tensor.attr("resolve_neg")().attr("resolve_conj")());
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    return nb::none();
  }
}

}  // namespace

Argument::Argument(nb::handle value, std::string_view role, std::string_view name,
                   std::optional<DType> wanted) {
  ImportNumpy();
  const absl::Status status = converter::Catch([&] { Take(value, wanted); });
  if (!status.ok()) Check(At(Text(role, " ", Quoted(name)), status));
}

void Argument::Take(nb::handle value, std::optional<DType> wanted) {
  if (PyArray_Check(value.ptr())) {
    array_ = FromNumpy(nb::borrow(value));
  } else if (nb::hasattr(value, "__dlpack__") && !IsUntyped(value)) {
    array_ = FromDlpack(value);
  } else {
    PyObject* const array = PyArray_FROM_O(value.ptr());
    if (array == nullptr && PyErr_ExceptionMatches(PyExc_ValueError) != 0)
      Fail("it is not an array: ", nb::str(nb::python_error().value()).c_str());
    array_ = Checked(array);
    PTERON_EXPECT(PyArray_ISNUMBER(AsArray(array_)), "expected an array of numbers, not this ",
                  nb::inst_name(value).c_str());
    array_ = FromNumpy(wanted && IsUntyped(value) ? Typed(array_, *wanted) : array_);
  }
  if (!PyArray_ISCARRAY_RO(AsArray(array_))) {
    array_ = Checked(PyArray_FROM_OF(array_.ptr(), NPY_ARRAY_CARRAY_RO | NPY_ARRAY_NOTSWAPPED));
  }
  shape_ = ShapeOf(PyArray_DIMS(AsArray(array_)), PyArray_NDIM(AsArray(array_)));
  data_ = PyArray_DATA(AsArray(array_));
  if (wanted == DType::kBFloat16 && dtype_ == DType::kFloat32) {
    rounded_ = Check(CopyAs(view(), *wanted));
    data_ = rounded_.data();
    dtype_ = *wanted;
  }
}

nb::object Argument::FromNumpy(nb::object array) {
  const char kind = PyArray_DESCR(AsArray(array))->kind;
  const auto size = static_cast<size_t>(PyArray_ITEMSIZE(AsArray(array)));
  const ElementType* type = FindType([&](const ElementType& each) {
    return each.kind == kind && ElementSize(each.dtype) == size;
  });
  if (type != nullptr && !PyArray_ISUSERDEF(AsArray(array))) {
    dtype_ = type->dtype;
    return array;
  }
  // The package ml_dtypes adds this type to NumPy.
  const std::string name = nb::str(nb::getattr(array, "dtype")).c_str();
  PTERON_EXPECT(name == "bfloat16", "its type is ", name, ", which no tensor has");
  dtype_ = DType::kBFloat16;
  return array;
}

nb::object Argument::FromDlpack(nb::handle value) {
  const bool is_readable = nb::try_cast(Exportable(value), lender_, /*convert=*/false) &&
                           lender_.device_type() == nb::device::cpu::value &&
                           (lender_.data() != nullptr || lender_.size() == 0);
  PTERON_EXPECT(is_readable, "this ", nb::inst_name(value).c_str(),
                " is not a dense tensor in the CPU's memory");
  const nb::dlpack::dtype given = lender_.dtype();
  const ElementType* type = FindType([&](const ElementType& each) {
    return static_cast<Code>(given.code) == each.code && given.lanes == 1 &&
           given.bits == 8 * ElementSize(each.dtype);
  });
  PTERON_EXPECT(type != nullptr, "its type, DLPack's number ", given.code, " with ", given.bits,
                " bits, is not supported");
  dtype_ = type->dtype;
  const Shape shape = ShapeOf(lender_.shape_ptr(), lender_.ndim());
  npy_intp strides[kMaxRank];
  for (int dim = 0; dim < shape.rank(); ++dim)
    strides[dim] = lender_.stride(dim) * static_cast<npy_intp>(lender_.itemsize());
  return ArrayOver(lender_.data(), dtype_, shape, strides, 0);
}

Result::Result(const TensorView& tensor) : dtype_(InNumpy(tensor.dtype)), shape_(tensor.shape) {
  const int64_t count = tensor.element_count();
  data_.reset(std::malloc(std::max<size_t>(1, count * ElementSize(dtype_))));
  if (data_ == nullptr) throw std::bad_alloc();
  if (dtype_ != tensor.dtype) {
    CastElements(tensor.dtype, tensor.data, dtype_, data_.get(), count);
  } else if (count > 0) {
    std::memcpy(data_.get(), tensor.data, tensor.byte_size());
  }
}

nb::object Result::ToArray() && {
  ImportNumpy();
  nb::object array = ArrayOver(data_.get(), dtype_, shape_, nullptr, NPY_ARRAY_CARRAY);
  nb::capsule owner(data_.get(), [](void* data) noexcept { std::free(data); });
  static_cast<void>(data_.release());
  if (PyArray_SetBaseObject(AsArray(array), owner.release().ptr()) != 0) throw nb::python_error();
  return array;
}

}  // namespace pteron::python
