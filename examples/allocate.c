// Allocates an instance through the C interface, and prints the code from its steps. See docs/library.md.
#include <stdio.h>

#include "optimal_alloc.h"

static void print_locations(OaLocations locations) {
  for (size_t n = 0; n < locations.count; n++) {
    OaLocation at = locations.items[n];
    printf(" %s[%u:%u]", at.file, at.start, at.start + at.width - 1);
  }
}

static void print_steps(OaSteps steps) {
  for (size_t n = 0; n < steps.count; n++) {
    const OaStep *step = &steps.items[n];
    if (step->kind == OA_STEP_KIND_MOVE)
      printf("  %s", step->name);
    else
      printf("  line %zu.%zu%s", step->block, step->line, step->kind == OA_STEP_KIND_REMAT ? " again" : "");
    print_locations(step->defs);
    printf(" <-");
    print_locations(step->uses);
    printf("\n");
  }
}

static void print_code(const OaCode *code) {
  for (size_t block = 0; block < code->block_count; block++) {
    printf("block %zu\n", block);
    print_steps(code->blocks[block].steps);
    for (size_t edge = 0; edge < code->blocks[block].edge_count; edge++) {
      printf(" edge %zu\n", edge);
      print_steps(code->blocks[block].edges[edge]);
    }
  }
}

int main(int count, char **words) {
  if (count != 2) {
    fprintf(stderr, "usage: allocate INSTANCE\n");
    return 2;
  }
  OaError *error = NULL;
  OaOptions options = {.time_limit = 10};
  OaInstance *instance = oa_instance_read(words[1], &error);
  OaSolution *solution = instance ? oa_solve(instance, &options, &error) : NULL;
  OaCode *code = solution ? oa_solution_code(solution, &error) : NULL;
  if (code) {
    print_code(code);
    const char *status = oa_solution_status(solution) == OA_STATUS_OPTIMAL ? "optimal" : "feasible";
    printf("%s: cost %g\n", status, oa_solution_cost(solution) / 1000.0);
  } else {
    fprintf(stderr, "%s\n", error->message);
  }
  int status = code ? 0 : 1;
  oa_code_free(code);
  oa_solution_free(solution);
  oa_instance_free(instance);
  oa_error_free(error);
  return status;
}
