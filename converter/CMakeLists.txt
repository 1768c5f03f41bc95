pteron_library(converter
  SOURCES
    builder.cc conversion.cc convert.cc expression_report.cc import_model.cc method_options.cc
    shared_states.cc
    backends/native/backend.cc backends/native/encode_plan.cc backends/native/lower.cc
    backends/native/stock_interface.cc
    backends/stock/accurate_totals.cc backends/stock/arena_plan.cc backends/stock/avoid_quirks.cc
    backends/stock/backend.cc backends/stock/decompose.cc backends/stock/decompose_attention.cc
    backends/stock/decompose_grids.cc backends/stock/decompose_resize.cc
    backends/stock/decompose_windows.cc backends/stock/exact_integers.cc backends/stock/limits.cc
    backends/stock/method_writer.cc backends/stock/method_writer_control.cc
    backends/stock/method_writer_sizes.cc backends/stock/small_weights.cc
    backends/stock/stable_topk.cc backends/stock/unroll_recurrent.cc
    backends/stock/xnnpack_delegate.cc backends/stock/xnnpack_grids.cc
    backends/stock/xnnpack_nodes.cc
    core/error.cc core/json.cc core/obstacles.cc core/output.cc core/state_names.cc
    core/zip_archive.cc core/zip_writer.cc
    graph/arguments.cc graph/constant.cc graph/constant_parts.cc graph/control_flow.cc
    graph/einsum.cc graph/emit.cc graph/encoded_constant.cc graph/evaluate.cc graph/fold.cc
    graph/fold_sizes.cc graph/fourier.cc graph/graph.cc graph/index_ops.cc graph/input_options.cc
    graph/integer_ops.cc graph/math_ops.cc graph/nibbles.cc graph/parse_graph.cc
    graph/print_graph.cc graph/recipe.cc graph/sampling_ops.cc graph/settle_order.cc
    graph/shape_ops.cc
    graph/stored_format.cc graph/verify.cc graph/window_ops.cc
    import/arrays/literal.cc import/arrays/npy.cc import/arrays/npz.cc
    import/onnx/context.cc import/onnx/control_flow.cc import/onnx/group_query_attention.cc
    import/onnx/heads.cc import/onnx/import.cc import/onnx/importer.cc import/onnx/inputs.cc
    import/onnx/interface.cc import/onnx/lone_tensor.cc import/onnx/model.cc
    import/onnx/multi_head_attention.cc import/onnx/namesakes.cc import/onnx/node_order.cc
    import/onnx/operator_table.cc import/onnx/ops_attention.cc import/onnx/ops_block_weights.cc
    import/onnx/ops_creation.cc import/onnx/ops_elementwise.cc import/onnx/ops_fused.cc
    import/onnx/ops_index.cc import/onnx/ops_integer_products.cc import/onnx/ops_loss.cc
    import/onnx/ops_matrix.cc import/onnx/ops_normalize.cc import/onnx/ops_quantize.cc
    import/onnx/ops_random.cc import/onnx/ops_recurrent.cc import/onnx/ops_reduce.cc
    import/onnx/ops_resample.cc import/onnx/ops_shape.cc import/onnx/ops_signal.cc
    import/onnx/ops_stateful.cc import/onnx/ops_text.cc import/onnx/ops_window.cc
    import/onnx/packed_integers.cc import/onnx/quantized.cc import/onnx/sliding_cache.cc
    import/onnx/state_pairs.cc import/onnx/state_sizes.cc import/onnx/survey.cc
    import/onnx/tensors.cc import/onnx/window_attributes.cc
    import/pt2/alias.cc import/pt2/archive.cc import/pt2/arithmetic.cc import/pt2/call.cc
    import/pt2/formula.cc import/pt2/import.cc import/pt2/importer.cc import/pt2/inputs.cc
    import/pt2/kernel_call.cc import/pt2/missing_operators.cc import/pt2/operator_table.cc
    import/pt2/ops_attention.cc import/pt2/ops_complex.cc import/pt2/ops_control.cc
    import/pt2/ops_creation.cc import/pt2/ops_elementwise.cc import/pt2/ops_index.cc
    import/pt2/ops_layers.cc import/pt2/ops_numbers.cc import/pt2/ops_products.cc
    import/pt2/ops_quantized.cc import/pt2/ops_recurrent.cc import/pt2/ops_reduce.cc
    import/pt2/ops_resample.cc import/pt2/ops_shape.cc import/pt2/ops_views.cc
    import/pt2/ops_windows.cc import/pt2/program.cc import/pt2/scope.cc import/pt2/sizes.cc
    import/pt2/state_pairs.cc
    import/pte/language_rules.cc import/pte/lift.cc import/pte/math_rules.cc
    import/pte/quantized_rules.cc import/pte/rule.cc import/pte/shape_rules.cc
    import/weights/gguf.cc import/weights/gguf_parts.cc import/weights/safetensors.cc
    import/weights/weight_file.cc
    passes/absorb_into_attention.cc passes/byte_operands.cc passes/choose_products.cc
    passes/fuse_activations.cc passes/fuse_attention.cc passes/fuse_block_rounding.cc
    passes/fuse_epilogues.cc passes/fuse_gates.cc passes/fuse_layer_norms.cc
    passes/fuse_masked_attention.cc passes/fuse_padding.cc passes/fuse_rotary.cc
    passes/fuse_separable.cc passes/hoist_slices.cc passes/last_positions.cc passes/mask_recipe.cc
    passes/merge_equal_nodes.cc passes/passes.cc passes/remove_dead_nodes.cc
    passes/remove_idle_permutations.cc passes/restore_input_scales.cc passes/rewrite.cc
    passes/sink_permutations.cc passes/store_caches.cc passes/use_block_products.cc
    passes/use_integers.cc passes/fuse_chains.cc passes/look_up_one_hots.cc
    passes/split_phases.cc passes/filter_narrow_groups.cc
    passes/enlarge_last.cc passes/merge_narrow_heads.cc
    passes/split_pools.cc passes/fold_branches.cc passes/multiply_small_images.cc
    passes/channel_scaling.cc passes/fuse_prologues.cc passes/normalize_channels_last.cc
    passes/find_spectra.cc passes/move_rows.cc passes/project_sequences.cc
    passes/drop_idle_axes.cc passes/pool_before_scaling.cc passes/interleave_halves.cc
    quantize/activations.cc quantize/choose_formats.cc quantize/encode.cc quantize/glob.cc
    quantize/histogram.cc
    quantize/place_grids.cc quantize/quantizer.cc quantize/scale_search.cc quantize/statistics.cc
    quantize/trial.cc quantize/weights.cc
    repack/copy_program.cc repack/repack.cc
  PRECOMPILE converter/core/hash_tables.h converter/graph/arguments.h
  PUBLIC pteron_plan pteron_serializer absl::flat_hash_map absl::flat_hash_set
  PRIVATE pteron_protozero::headers nlohmann_json::nlohmann_json pteron_zip::zip)
# zip.h has a function and a struct of one name, and is no system header when it comes as source.
set_source_files_properties(core/zip_archive.cc core/zip_writer.cc PROPERTIES
  COMPILE_OPTIONS -Wno-shadow)
