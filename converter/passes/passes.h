// The passes. Each takes a valid graph to a valid graph with the same meaning.
#pragma once

#include <span>
#include <string_view>

#include "converter/graph/graph.h"

namespace pteron::converter {

// Drops the nodes whose results nothing uses, and counts the uses of the rest.
void RemoveDeadNodes(Graph& graph);
// Computes equal nodes once.
void MergeEqualNodes(Graph& graph);
// Recognises GELU, SiLU and hard swish where a model spells them out.
void FuseActivations(Graph& graph);
// Recognises layer and RMS normalisation where a model spells them out.
void FuseLayerNorms(Graph& graph);
// Turns softmax(q * k) * v, with its scales, mask and transpositions, into one operator.
void FuseAttention(Graph& graph);
// The same for scores that are filled or capped, or whose mask is computed for every query and key.
void FuseMaskedAttention(Graph& graph);
// Has attention read its operands where they lie: before a permutation, a cast or repeated heads.
void AbsorbIntoAttention(Graph& graph);
// Recognises rotary embedding where a model spells it out.
void FuseRotary(Graph& graph);
// Moves permutations later, past all that does not depend on layout, until they meet and cancel.
void SinkPermutations(Graph& graph);
// Has group and instance norms read channels-last images, and sinks the permutations past them.
void NormalizeChannelsLast(Graph& graph);
// Turns products with constant matrices into linear layers, and absorbs transposed operands.
void ChooseProducts(Graph& graph);
// Moves a linear layer of a sequence's entries before the loop that takes them one by one.
void ProjectSequences(Graph& graph);
// Copies whole rows where a gather or a scatter names each of their elements, and slices where a
// gather's indices take even steps.
void MoveRows(Graph& graph);
// Makes one concatenation of a concatenation of two and the shuffle of its channels.
void InterleaveHalves(Graph& graph);
// Turns a layer whose weights are those of a Fourier transform into a fast one.
void FindSpectra(Graph& graph);
// Moves zero padding into the convolution that follows it.
void FusePadding(Graph& graph);
// Moves the scale of a dynamically quantised input, which ONNX applies to the result of an integer
// product, back into the input's grid.
void RestoreInputScales(Graph& graph);
// Moves scales, biases, residual additions and activations into the product before them.
void FuseEpilogues(Graph& graph);
// Makes two linear layers of one whose halves gate each other.
void SplitGates(Graph& graph);
// Moves the choice of one position before the linear layers that would compute the others in vain.
void HoistSlices(Graph& graph);
// Turns transposed convolutions into plain ones.
void SplitPhases(Graph& graph);
// Gives products of encoded weights and dequantised inputs to the integer kernels, and keeps what
// lies between them in 8 bits.
void UseIntegers(Graph& graph);
// Gives the other linear layers whose weights allow integer inputs to BlockLinear.
void UseBlockProducts(Graph& graph);
// Turns a linear layer of one-hot vectors into a table.
void LookUpOneHots(Graph& graph);
// Gives a sequence that is written as an image windows of one axis.
void DropIdleAxes(Graph& graph);
// Moves a positive scale and a shift after the max pool that follows them.
void PoolBeforeScaling(Graph& graph);
// Turns convolutions with narrow groups into depthwise ones.
void FilterNarrowGroups(Graph& graph);
// Turns a sum of convolutions of one image into one.
void FoldBranches(Graph& graph);
// Moves scales and shifts into the convolution after them.
void FusePrologues(Graph& graph);
// Moves a pointwise convolution after an average pool, or before an enlargement.
void MultiplySmallImages(Graph& graph);
// Joins convolutions of one input that have a few outputs each.
void MergeNarrowHeads(Graph& graph);
// Turns permutations that move only axes of size 1 into views.
void RemoveIdlePermutations(Graph& graph);
// Enlarges an image along its outer axis last, and after any permutation, which then moves less.
void EnlargeLast(Graph& graph);
// Turns activation(x * gate) * (x * up) into one operator.
void FuseGates(Graph& graph);
// Moves the rounding of a product's input to blocks into the norm or the gate that makes it.
void FuseBlockRounding(Graph& graph);
// Joins a depthwise convolution of large images with the pointwise ones around it, or a max pool;
// and a first layer with its max pool.
void FuseSeparableConvolutions(Graph& graph);
// Turns a pool with large windows that overlap, or of one channel, into one for each axis.
void SplitPools(Graph& graph);
// Joins elementwise operators into one pass over memory.
void FuseChains(Graph& graph);

struct Pass {
  std::string_view name;
  void (*run)(Graph&);
  bool native_only = false;  // no other backend can decompose what it makes
};

// In the order in which a conversion runs them.
std::span<const Pass> StandardPasses();

}  // namespace pteron::converter
