/* The C API. Usage: classify digits.pte */
#include <pteron/c_api.h>
#include <stdio.h>

int main(int argc, char** argv) {
  const char* drawing =
      "..#####."
      ".....##."
      ".....#.."
      "..#####."
      "....#..."
      "...##..."
      "...#...."
      "..##....";
  float image[64];
  for (int i = 0; i < 64; ++i) image[i] = drawing[i] == '#' ? 1.0F : 0.0F;
  const int64_t shape[] = {1, 1, 8, 8};
  const pteron_tensor input = {PTERON_FLOAT32, 4, shape, image};

  /* The result goes to a buffer of ours. */
  float scores[10];
  const pteron_buffer buffer = {scores, sizeof(scores)};
  pteron_tensor output;

  pteron_program* program = NULL;
  pteron_session* session = NULL;
  pteron_error* error = pteron_program_open(argc > 1 ? argv[1] : "digits.pte", NULL, &program);
  if (!error) error = pteron_session_create(program, NULL, &session);
  if (!error) error = pteron_session_run(session, &input, 1, &output, 1, &buffer);
  pteron_session_free(session);
  pteron_program_free(program);
  if (error) {
    fprintf(stderr, "%s\n", pteron_error_message(error));
    pteron_error_free(error);
    return 1;
  }

  int best = 0;
  for (int digit = 1; digit < 10; ++digit) {
    if (scores[digit] > scores[best]) best = digit;
  }
  printf("digit %d\n", best);
  return 0;
}
