#include <pteron/convert.h>

int main(int argc, char** argv) {
  return argc == 3 && pteron::Convert(argv[1], argv[2]).ok() ? 0 : 1;
}
