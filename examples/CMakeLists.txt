set(model ${CMAKE_CURRENT_BINARY_DIR}/digits.pte)
add_test(NAME example_model COMMAND pteron convert ${CMAKE_CURRENT_SOURCE_DIR}/digits/digits.onnx -o ${model})
set_tests_properties(example_model PROPERTIES FIXTURES_SETUP digits)

# Builds an example against the public headers alone, and tests what it prints.
function(pteron_example source library argument expected)
  string(MAKE_C_IDENTIFIER example_${source} name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE ${library})
  add_test(NAME ${name} COMMAND ${name} ${argument})
  set_tests_properties(${name} PROPERTIES
    FIXTURES_REQUIRED digits PASS_REGULAR_EXPRESSION "^${expected}\r?\n$")
endfunction()

pteron_example(classify.cc pteron::runtime ${model} "digit 7")
pteron_example(classify.c pteron::runtime ${model} "digit 7")
pteron_example(inside_archive.cc pteron::runtime ${model} "forward takes float32.batch, 1, 8, 8.")
pteron_example(shared_pool.cc pteron::runtime ${model} "attached 2, ran 2, detached 2")
pteron_example(custom_delegate.cc pteron::converter scale.pte "10 20 30")
