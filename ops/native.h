// Pteron's own operators. Only native files have them; the stock backends decompose them.
#pragma once

#include "ops/definition.h"

namespace pteron::native {

using ops::kIdentity;
using ops::kNone;
using ops::Operator;

// Products

// activation(input * weights + bias + residual). The residual has the result's shape.
PTERON_PART(Product, (Floats, input), (Weights, weights), (Floats, bias, kNone),
            (Floats, residual, kNone), (Activation, activation, kIdentity));

// Input [..., K] and weights [N, K] give [..., N].
PTERON_OPERATOR(Linear, "pteron::linear", Plain, Gives(Floats), (Floats, input), (Weights, weights),
                (Floats, bias, kNone), (Floats, residual, kNone),
                (Activation, activation, kIdentity));

// [..., M, K] and [..., K, N], or that transposed, give [..., M, N]. Batches broadcast.
PTERON_OPERATOR(Matmul, "pteron::matmul", Plain, Gives(Numbers), (Numbers, left), (Numbers, right),
                (Bool, transposed, false));

// softmax(queries * keys^T * scale + mask) * values. Permuting a tensor by its dims gives
// [batch, heads, length, depth], so transpositions around the operator cost nothing. Keys and
// values are float32 or float16, and neighbouring query heads may share one of theirs.
PTERON_OPERATOR(Attention, "pteron::attention", Plain, Gives(Floats), (Floats, queries),
                (Numbers, keys), (Numbers, values), (Floats, mask, kNone), (Scalar, scale),
                (Bool, zero_nan_rows), (Ints, query_dims), (Ints, key_dims), (Ints, value_dims),
                (Ints, result_dims));

// For each token, a head's state S [K, V] is multiplied by exp(decay), gains key * value^T, and is
// read as S^T * query * scale. With a rate, the value is first replaced by
// rate * (value - S^T * key). Where an operand has fewer heads, neighbours share one.
// It gives [batch, tokens, max(query heads, H), V], and the last state.
PTERON_OPERATOR(LinearAttention, "pteron::linear_attention", Plain, Gives(Floats, Floats),
                (Floats, queries),        // [batch, tokens, a multiple or a divisor of H, K]
                (Floats, keys),           // [batch, tokens, a divisor of H, K]
                (Floats, values),         // [batch, tokens, H, V]
                (Floats, state, kNone),   // [batch, H, K, V]; without it, zeros
                (Floats, decay, kNone),   // [batch, tokens, H, 1 or K]
                (Floats, rate, kNone),    // [batch, tokens, 1 or H, 1]
                (Scalar, scale, kNone));  // without it, 1 / sqrt(K)

// The part of a recurrent layer that must go step by step, in one direction. It gives every hidden
// state [steps, batch, H], the last one, and the last cell state.
PTERON_OPERATOR(Recurrent, "pteron::recurrent", Plain, Gives(Floats, Floats, Floats),
                (Floats, inputs),    // [steps, batch, gates * H]: the input's products and biases
                (Weights, weights),  // [gates * H, H], for the hidden state
                (Floats, hidden_bias, kNone),  // [H], added to the last gate's product; for a GRU
                (Floats, initial_hidden, kNone),  // [batch, H]
                (Floats, initial_cell, kNone),    // [batch, H]
                (Indices, lengths, kNone),        // [batch], int64
                (Floats, peepholes, kNone),       // [3 * H]
                (String, cell),  // "rnn", "lstm", "gru" or "gru_linear_before_reset"
                (Bool, reverse, false), (Reals, activations),  // three, end to end
                (Scalar, clip, kNone),          // bounds the input of a gate's activation
                (Bool, couple_forget, false));  // the forget gate is 1 minus the input gate

// Windows, over channels-last tensors [N, spatial..., C] with one to three spatial dimensions

// The pads are all befores, then all afters.
PTERON_PART(Window, (Ints, kernel), (Ints, strides), (Ints, pads), (Ints, dilations));

// The weights are [groups, outputs of a group, taps * inputs of a group].
PTERON_OPERATOR(Convolution, "pteron::convolution", Plain, Gives(Floats), (Floats, input),
                (Weights, weights), (Floats, bias, kNone), (Floats, residual, kNone),
                (Activation, activation, kIdentity), (Ints, kernel), (Ints, strides), (Ints, pads),
                (Ints, dilations), (Bool, transposed, false));

// The weights are [taps, channels].
PTERON_OPERATOR(DepthwiseConvolution, "pteron::depthwise_convolution", Plain, Gives(Floats),
                (Floats, input), (Floats, weights), (Floats, bias, kNone),
                (Floats, residual, kNone), (Activation, activation, kIdentity), (Ints, kernel),
                (Ints, strides), (Ints, pads), (Ints, dilations));

// A depthwise convolution, the filter, with the pointwise ones before and after it. One of those
// without weights is left out. The residual is the last one's.
PTERON_OPERATOR(SeparableConvolution, "pteron::separable_convolution", Plain, Gives(Floats),
                (Floats, input), (Weights, expand_weights, kNone), (Floats, expand_bias, kNone),
                (Activation, expand_activation, kIdentity), (Floats, filter_weights),
                (Floats, filter_bias, kNone), (Activation, filter_activation, kIdentity),
                (Ints, kernel), (Ints, strides), (Ints, pads), (Ints, dilations),
                (Weights, project_weights, kNone), (Floats, project_bias, kNone),
                (Activation, project_activation, kIdentity), (Floats, residual, kNone));

// The same without a projection, and then the largest of each block of `pool` pixels. Pixels that
// fill no block are dropped.
PTERON_OPERATOR(PooledDepthwise, "pteron::pooled_depthwise", Plain, Gives(Floats), (Floats, input),
                (Weights, expand_weights, kNone), (Floats, expand_bias, kNone),
                (Activation, expand_activation, kIdentity), (Floats, filter_weights),
                (Floats, filter_bias, kNone), (Activation, filter_activation, kIdentity),
                (Ints, kernel), (Ints, strides), (Ints, pads), (Ints, dilations), (Ints, pool));

// An ungrouped convolution of lines or images, and then the same pool.
PTERON_OPERATOR(PooledConvolution, "pteron::pooled_convolution", Plain, Gives(Floats),
                (Floats, input), (Weights, weights), (Floats, bias, kNone),
                (Activation, activation, kIdentity), (Ints, kernel), (Ints, strides), (Ints, pads),
                (Ints, dilations), (Ints, pool));

// All the pools start with these parameters, so this is a part of each.
PTERON_SIGNATURE(Pool, Plain, Gives(Floats), (Floats, input), (Ints, kernel), (Ints, strides),
                 (Ints, pads), (Ints, dilations), (Bool, ceil_mode, false));
inline constexpr Operator<Pool> kMaxPool("pteron::max_pool");
inline constexpr Operator<Pool> kSumPool("pteron::sum_pool");

// The row-major position, within its image, of the first largest pixel of each window.
PTERON_OPERATOR(MaxPoolIndices, "pteron::max_pool_indices", Plain, Gives(Indices), (Floats, input),
                (Ints, kernel), (Ints, strides), (Ints, pads), (Ints, dilations),
                (Bool, ceil_mode, false));

PTERON_OPERATOR(AveragePool, "pteron::average_pool", Plain, Gives(Floats), (Floats, input),
                (Ints, kernel), (Ints, strides), (Ints, pads), (Ints, dilations),
                (Bool, ceil_mode, false), (Bool, count_pads, false));

// Signals

// The one-sided Fourier transform of each frame of n samples along the last axis, times the window.
// [..., samples] gives [..., frames, n + 2]: the real parts of the bins and then their imaginary
// parts, or the two in turns.
PTERON_OPERATOR(Spectrum, "pteron::spectrum", Plain, Gives(Floats), (Floats, input),
                (Floats, window),  // [n]
                (Floats, roots),   // [n, 2]: the parts of exp(-2 pi i k / n)
                (Int, step), (Bool, interleaved));

// The transform of n complex points, from [..., n, 2] to the same. An inverse divides by n. With
// `to_real` it takes the n / 2 + 1 bins of a real signal, and gives that as [..., n, 1].
PTERON_OPERATOR(ComplexTransform, "pteron::complex_transform", Plain, Gives(Floats),
                (Floats, input), (Floats, roots),  // as above, for 2 n
                (Bool, inverse), (Bool, to_real));

// Sampling

// Along one dimension. The settings mean what ONNX's Resize means by them.
PTERON_OPERATOR(Resize, "pteron::resize", Plain, Gives(Numbers), (Numbers, input), (Int, dim),
                (Int, size),
                (Floats, scale, kNone),   // one float; without it, the ratio of the sizes
                (Floats, region, kNone),  // start and end as fractions, for "tf_crop_and_resize"
                (String, mode),  // "linear", "cubic", or how nearest rounds, such as "floor"
                (String, coordinates), (Scalar, cubic_coefficient, 0),
                (Bool, exclude_outside, false), (Bool, antialias, false),
                (Scalar, extrapolation, 0));

// Samples input [N, spatial..., C] at grid [N, positions..., axes]. A position runs from -1 to 1,
// and lists the innermost axis first.
PTERON_OPERATOR(GridSample, "pteron::grid_sample", Plain, Gives(Floats), (Floats, input),
                (Floats, grid), (Int, mode),  // 0 nearest, 1 linear, 2 cubic
                (Int, padding),               // 0 zeros, 1 border, 2 reflection
                (Bool, align_corners));

// As a linear GridSample with zeros around the input, but the positions count pixels.
PTERON_OPERATOR(SamplePixels, "pteron::sample_pixels", Plain, Gives(Floats), (Floats, input),
                (Floats, grid));

// Chance

// Standard normal numbers, or uniform ones in [0, 1). A seed takes the place of the session's.
// If the one element of `needed` is false, nothing is drawn and the result is zeros.
PTERON_OPERATOR(Noise, "pteron::noise", Random, Gives(Numbers), (Ints, size), (Bool, normal),
                (Scalar, seed, kNone), (Numbers, needed, kNone));

// Logits [batch, classes] and uniform draws [batch, samples] give a class for each draw. As in
// ONNX Runtime, a class whose logit is not finite is never chosen.
PTERON_OPERATOR(ChooseClasses, "pteron::choose_classes", Plain, Gives(Indices), (Numbers, logits),
                (Numbers, draws));

// Elements and rows

PTERON_OPERATOR(Activate, "pteron::activation", Elementwise, Gives(Numbers), (Numbers, input),
                (Activation, activation));

// Along the last dimension. Without `centre` it is RMS norm.
PTERON_OPERATOR(LayerNorm, "pteron::layer_norm", Plain, Gives(Floats), (Floats, input),
                (Floats, weight, kNone), (Floats, bias, kNone), (Scalar, epsilon), (Bool, centre));

// Over the pixels of each image of [N, spatial..., C], and each group of neighbouring channels. The
// weight and the bias have an element for each channel.
PTERON_OPERATOR(GroupNorm, "pteron::group_norm", Plain, Gives(Floats), (Floats, input),
                (Floats, weight, kNone), (Floats, bias, kNone), (Activation, activation, kIdentity),
                (Int, groups), (Scalar, epsilon));

// The same bits as another dtype of the same size.
PTERON_OPERATOR(BitCast, "pteron::bit_cast", Plain, Gives(Tensor), (Tensor, input));

// Brings integers that were worked out from shapes into a tensor.
PTERON_OPERATOR(FromIntegers, "pteron::from_integers", Plain, Gives(Numbers), (Ints, values),
                (Ints, sizes));

// Fails unless the condition's one element is true.
PTERON_OPERATOR(Require, "pteron::require", Plain, Gives(), (Numbers, condition),
                (String, message));

// Positions

// Coordinates [..., k] and k sizes give [...]: the row-major position of each tuple. A negative
// coordinate counts from the end.
PTERON_OPERATOR(FlatIndex, "pteron::flat_index", Plain, Gives(Indices), (Indices, coordinates),
                (Ints, sizes));

// A copy of the input in which each update goes to its own coordinates, but for its index along
// `dim`. If the indices have fewer dimensions than the input, each moves a whole slice of the
// remaining ones. Updates apply in order, by "none", "add", "mul", "max" or "min".
PTERON_OPERATOR(Scatter, "pteron::scatter", Updates, Gives(Numbers), (Numbers, input), (Int, dim),
                (Indices, indices), (Numbers, updates), (String, reduction));

// Boxes [B, N, 4] and scores [B, C, N] give [B * C * min(most_per_class, N), 3] rows of
// (batch, class, box), and how many of them are filled.
PTERON_OPERATOR(NonMaxSuppression, "pteron::non_max_suppression", Plain, Gives(Indices, Indices),
                (Floats, boxes), (Floats, scores), (Int, most_per_class), (Floats, overlap_limit),
                (Floats, score_limit, kNone), (Bool, centred));

// Groups the equal rows of [N, width], in ascending order or else in that of their first rows. It
// gives each group's first row, each row's group and each group's size, all as [N], and then the
// number of groups.
PTERON_OPERATOR(UniqueRows, "pteron::unique_rows", Plain, Gives(Indices, Indices, Indices, Indices),
                (Numbers, input), (Bool, sorted));

// Quantised values, held as float32

// The nearest value that the quantised type can stand for.
PTERON_OPERATOR(RoundToGrid, "pteron::round_to_grid", Elementwise, Gives(Floats), (Floats, input),
                (Scalar, scale), (Int, zero_point), (Int, quant_min), (Int, quant_max));

// As that, with an int8 grid that spans each block of the last `inner_rank` dimensions.
PTERON_OPERATOR(RoundToOwnGrid, "pteron::round_to_own_grid", Plain, Gives(Floats), (Floats, input),
                (Int, inner_rank));

// Bytes [..., n] give signed values [..., n * 8 / bits].
PTERON_OPERATOR(UnpackBits, "pteron::unpack_bits", Plain, Gives(Numbers), (Numbers, bytes),
                (Int, bits), (Bool, low_bits_first));

}  // namespace pteron::native
