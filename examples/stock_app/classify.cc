// Stock ExecuTorch's Module on a native file. Usage: app digits.pte
#include <executorch/extension/module/module.h>
#include <executorch/extension/tensor/tensor.h>

#include <algorithm>
#include <iostream>

using executorch::extension::from_blob;
using executorch::extension::Module;

int main(int argc, char** argv) {
  float image[8][8] = {};
  std::fill(&image[0][2], &image[0][7], 1.0F);
  std::fill(&image[3][2], &image[3][7], 1.0F);
  for (int row = 1; row < 8; ++row) image[row][6 - (row + 1) * 4 / 9] = 1;

  Module module(argc > 1 ? argv[1] : "digits.pte", Module::LoadMode::Mmap);
  const auto outputs = module.forward(from_blob(image, {1, 1, 8, 8}));
  if (!outputs.ok()) return 1;
  const float* scores = outputs->front().toTensor().const_data_ptr<float>();
  std::cout << "digit " << std::max_element(scores, scores + 10) - scores << "\n";
}
