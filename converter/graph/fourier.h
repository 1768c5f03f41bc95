// Fourier transforms. The last axis holds a real part, and perhaps an imaginary one.
#pragma once

#include <complex>
#include <vector>

#include "converter/graph/emit.h"
#include "ops/native.h"

namespace pteron::converter {

// [..., samples, 1 or 2] -> [..., bins, 2], or for the one-sided inverse [..., size, 1]. The
// samples are cut or padded to `size`, and an inverse divides by that.
Value FourierTransform(Value x, Expr size, bool one_sided, bool inverse);

// The forward transform of the frames of [..., samples, 1 or 2], as [..., frames, bins, 2]. The
// window is a vector, or none.
Value ShortTimeTransform(Value x, Value window, Expr length, Expr step, bool one_sided);

bool SuitsSpectrum(Expr length);
Value SpectrumRoots(Graph& graph, int64_t length);
Value SpectrumOf(const Args<native::Spectrum>& args);
// For backends without the fast operators.
Value SpectrumByMatrix(const Args<native::Spectrum>& spectrum);
Value ComplexTransformByMatrix(const Args<native::ComplexTransform>& transform);

// The points of the unit circle at each 1/count of a turn. Those on the axes are exact, so that a
// bin that must be real is real.
std::vector<std::complex<double>> RootsOfUnity(int64_t count);

// The runs of `length` that start every `step`, as [runs, length] in place of the axis.
Value Frames(Value x, int64_t axis, Expr length, Expr step);

}  // namespace pteron::converter
