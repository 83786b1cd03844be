// Each function answers, or fails with an error of the right kind.
#undef NDEBUG
#include <assert.h>
#include <math.h>
#include <string.h>

#include "optimal_alloc.h"

// `x` is made in r0 and read in r1, which takes one copy.
static const char *const TEXT =
    "{\"format\": 1, \"target\": {\"files\": {\"r\": {\"count\": 2}},"
    " \"moves\": [{\"name\": \"mov\", \"from\": \"r\", \"to\": \"r\", \"cost\": 3}],"
    " \"ops\": {\"def\": {\"defs\": [\"d: r0\"]}, \"use\": {\"uses\": [\"a: r1\"]}}},"
    " \"program\": {\"blocks\": [{\"code\": [\"x = def\", \"use x\"]}]}}";
static OaError *error;

static void expect(const void *result, OaErrorKind kind, const char *words) {
  assert(!result && error && error->kind == kind && strstr(error->message, words));
  oa_error_free(error);
}

static void reads_the_steps(const OaSolution *solution) {
  OaCode *code = oa_solution_code(solution, &error);
  assert(code && !error && code->block_count == 1 && code->blocks[0].edge_count == 0);
  OaSteps steps = code->blocks[0].steps;
  assert(steps.count == 3 && steps.items[2].kind == OA_STEP_KIND_INSTRUCTION && steps.items[2].line == 1);
  OaStep move = steps.items[1];
  assert(move.kind == OA_STEP_KIND_MOVE && !strcmp(move.name, "mov") && move.temps.count == 0);
  assert(move.uses.items[0].start == 0 && move.defs.items[0].start == 1 && !strcmp(move.defs.items[0].file, "r"));
  oa_code_free(code);
}

static void checks_a_stored_solution(const OaInstance *instance, const OaSolution *solution) {
  char *json = oa_solution_json(solution, NULL);
  OaSolution *stored = oa_check(instance, json, &error);
  assert(oa_solution_cost(stored) == 3000);
  strstr(json, "\"r1\"")[2] = '0';
  expect(oa_check(instance, json, &error), OA_ERROR_KIND_REJECTED, "r1");
  oa_solution_free(stored);
  oa_text_free(json);
}

static void obeys_the_options(const OaInstance *instance) {
  OaSolution *pinned = oa_solve(instance, &(OaOptions){.pins = "x=r0", .effort = 1000}, &error);
  assert(oa_solution_status(pinned) == OA_STATUS_INFEASIBLE && oa_solution_cost(pinned) == -1);
  expect(oa_solution_code(pinned, &error), OA_ERROR_KIND_REJECTED, "no allocation");
  oa_solution_free(pinned);

  OaCanceller *canceller = oa_canceller_new();
  oa_cancel(canceller);
  OaSolution *stopped = oa_solve(instance, &(OaOptions){.engine = "Priority", .canceller = canceller}, &error);
  assert(stopped && oa_solution_status(stopped) == OA_STATUS_UNKNOWN);
  oa_solution_free(stopped);
  oa_canceller_free(canceller);

  expect(oa_solve(instance, &(OaOptions){.engine = "best"}, &error), OA_ERROR_KIND_INPUT, "unknown engine");
  expect(oa_solve(instance, &(OaOptions){.time_limit = NAN}, &error), OA_ERROR_KIND_INPUT, "time_limit");
  expect(oa_solve(instance, &(OaOptions){.reserve = "r9"}, &error), OA_ERROR_KIND_INPUT, "r9");
}

int main(void) {
  expect(oa_instance_from_json("{", &error), OA_ERROR_KIND_INPUT, "invalid JSON");
  expect(oa_instance_from_json("\xff", &error), OA_ERROR_KIND_INPUT, "UTF-8");
  expect(oa_instance_read(NULL, &error), OA_ERROR_KIND_INPUT, "`path` is NULL");
  expect(oa_solve(NULL, NULL, &error), OA_ERROR_KIND_INPUT, "`instance` is NULL");
  assert(!oa_solution_listing(NULL, NULL) && oa_solution_lower_bound(NULL) == -1);

  OaInstance *instance = oa_instance_from_json(TEXT, &error);
  OaSolution *solution = oa_solve(instance, NULL, &error);
  assert(oa_solution_status(solution) == OA_STATUS_OPTIMAL && oa_solution_lower_bound(solution) == 3000);
  checks_a_stored_solution(instance, solution);
  obeys_the_options(instance);
  oa_instance_free(instance);
  reads_the_steps(solution);
  char *listing = oa_solution_listing(solution, &error);
  assert(strstr(listing, "optimal: cost 3"));
  oa_text_free(listing);
  oa_solution_free(solution);
}
