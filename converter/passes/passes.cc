#include "converter/passes/passes.h"

namespace pteron::converter {

std::span<const Pass> StandardPasses() {
  static constexpr Pass kPasses[] = {
      {"remove dead nodes", RemoveDeadNodes},
      {"merge equal nodes", MergeEqualNodes},
      {"fuse activations", FuseActivations},
      {"fuse layer norms", FuseLayerNorms},
      {"fuse masked attention", FuseMaskedAttention, true},
      {"fuse attention", FuseAttention},
      {"fuse rotary", FuseRotary, true},
      {"absorb into attention", AbsorbIntoAttention, true},
      {"sink permutations", SinkPermutations},
      {"normalize channels last", NormalizeChannelsLast, true},
      {"absorb into attention", AbsorbIntoAttention, true},
      {"choose products", ChooseProducts},
      {"project sequences", ProjectSequences, true},
      {"move rows", MoveRows, true},
      {"interleave halves", InterleaveHalves, true},
      {"find spectra", FindSpectra, true},
      {"fuse padding", FusePadding},
      {"restore input scales", RestoreInputScales},
      {"fuse epilogues", FuseEpilogues},
      {"split gates", SplitGates, true},
      {"hoist slices", HoistSlices},
      {"split phases", SplitPhases, true},
      {"use integers", UseIntegers, true},
      {"use block products", UseBlockProducts, true},
      {"look up one-hots", LookUpOneHots, true},
      {"remove idle permutations", RemoveIdlePermutations, true},
      {"drop idle axes", DropIdleAxes, true},
      {"fuse padding", FusePadding, true},  // which a view of an idle axis had hidden
      {"pool before scaling", PoolBeforeScaling, true},
      {"filter narrow groups", FilterNarrowGroups, true},
      {"fold branches", FoldBranches, true},
      {"fuse prologues", FusePrologues, true},
      {"multiply small images", MultiplySmallImages, true},
      {"merge narrow heads", MergeNarrowHeads, true},
      {"remove idle permutations", RemoveIdlePermutations},
      {"enlarge last", EnlargeLast, true},
      {"merge equal nodes", MergeEqualNodes},
      {"fuse gates", FuseGates, true},
      {"fuse block rounding", FuseBlockRounding, true},
      {"fuse separable convolutions", FuseSeparableConvolutions, true},
      {"split pools", SplitPools, true},
      {"fuse chains", FuseChains, true},
  };
  return kPasses;
}

}  // namespace pteron::converter
