pteron_library(converter
  SOURCES
    arena_plan.cc builder.cc convert.cc error.cc expression_report.cc output.cc
    graph/constant.cc graph/emit.cc graph/evaluate.cc graph/fold.cc graph/fold_sizes.cc
    graph/graph.cc graph/graph_text.cc graph/math_ops.cc graph/shape_ops.cc graph/window_ops.cc
    lift/lift.cc lift/math_rules.cc lift/rule.cc lift/shape_rules.cc
    native/backend.cc native/encode_plan.cc native/lower.cc
    onnx/context.cc onnx/control_flow.cc onnx/import.cc onnx/importer.cc onnx/inputs.cc
    onnx/model.cc onnx/node_order.cc onnx/operator_table.cc onnx/tensors.cc onnx/window_attributes.cc
    onnx/ops_attention.cc onnx/ops_creation.cc onnx/ops_elementwise.cc onnx/ops_index.cc
    onnx/ops_loss.cc onnx/ops_matrix.cc onnx/ops_normalize.cc onnx/ops_quantize.cc
    onnx/ops_recurrent.cc onnx/ops_reduce.cc onnx/ops_resample.cc onnx/ops_shape.cc
    onnx/ops_signal.cc onnx/ops_window.cc
    passes/choose_products.cc passes/fuse_activations.cc passes/fuse_attention.cc
    passes/fuse_epilogues.cc passes/fuse_layer_norms.cc passes/fuse_padding.cc
    passes/fuse_separable.cc passes/merge_equal_nodes.cc passes/passes.cc passes/remove_dead_nodes.cc
    passes/remove_idle_permutations.cc passes/rewrite.cc passes/sink_permutations.cc
    rewrite/copy_program.cc rewrite/repack.cc
    stock/backend.cc stock/decompose.cc stock/decompose_windows.cc stock/method_writer.cc
    stock/avoid_quirks.cc stock/unroll_recurrent.cc stock/xnnpack_delegate.cc
    weights/gguf.cc weights/safetensors.cc weights/weight_file.cc
  PUBLIC pteron_executor pteron_serializer
  PRIVATE pteron_protozero::headers nlohmann_json::nlohmann_json)
