// The C interface of optimal-alloc. cbindgen generates this file; docs/library.md is the guide.
//
// A function that can fail returns NULL or false, and takes `error` last. If that is not NULL, it
// then gets an error to free, and otherwise NULL. No panic leaves any function.
//
// Each pointer must be NULL or valid, and each text UTF-8 with a NUL at its end. What a function
// returns is yours to free, unless it is const. Any number of threads may read one object at once.

#ifndef OPTIMAL_ALLOC_H
#define OPTIMAL_ALLOC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Whose fault an error is.
typedef enum OaErrorKind {
  // Bad input, or a bad argument.
  OA_ERROR_KIND_INPUT,
  // The checker rejects a solution, or that has no allocation.
  OA_ERROR_KIND_REJECTED,
  // The input is too large for the limits.
  OA_ERROR_KIND_OVER_LIMIT,
  // A fault of optimal-alloc.
  OA_ERROR_KIND_INTERNAL,
} OaErrorKind;

typedef enum OaStatus {
  OA_STATUS_OPTIMAL,
  OA_STATUS_FEASIBLE,
  OA_STATUS_INFEASIBLE,
  OA_STATUS_UNKNOWN,
} OaStatus;

typedef enum OaStepKind {
  OA_STEP_KIND_INSTRUCTION,
  // A pure instruction that runs again.
  OA_STEP_KIND_REMAT,
  OA_STEP_KIND_MOVE,
} OaStepKind;

// Stops searches from another thread.
typedef struct OaCanceller OaCanceller;

// A machine and one function.
typedef struct OaInstance OaInstance;

// An answer. It keeps its instance alive.
typedef struct OaSolution OaSolution;

// What an `OaCode` points into.
typedef struct OaStorage OaStorage;

// Why a call failed.
typedef struct OaError {
  enum OaErrorKind kind;
  // With the place and a hint.
  const char *message;
} OaError;

// A run of registers, or of a stack's slots.
typedef struct OaLocation {
  const char *file;
  uint32_t start;
  uint32_t width;
} OaLocation;

typedef struct OaLocations {
  const struct OaLocation *items;
  size_t count;
} OaLocations;

// One instruction of the allocated program.
typedef struct OaStep {
  enum OaStepKind kind;
  // Unless it is a move: the positions of the instruction's block, and of its line there.
  size_t block;
  size_t line;
  // The position of its form among the op's, or of the move among the target's.
  size_t choice;
  // That of a move, and otherwise NULL.
  const char *name;
  // A swap has its two locations here.
  struct OaLocations defs;
  struct OaLocations uses;
  struct OaLocations temps;
} OaStep;

// In the order in which they run.
typedef struct OaSteps {
  const struct OaStep *items;
  size_t count;
} OaSteps;

typedef struct OaBlock {
  struct OaSteps steps;
  // The code on each edge that leaves it.
  const struct OaSteps *edges;
  size_t edge_count;
} OaBlock;

// An allocated program that has passed the checker. All that it points to lasts until it is freed.
typedef struct OaCode {
  const struct OaBlock *blocks;
  size_t block_count;
  struct OaStorage *storage;
} OaCode;

// As the options of the command. What is 0 or NULL has its default.
typedef struct OaOptions {
  // Such as "greedy".
  const char *engine;
  // In seconds. Without this or an effort, a search stops after 60. With both, the first to run
  // out stops it, and the result may differ from run to run.
  double time_limit;
  // A limit on work, with which every run gives the same answer.
  uint64_t effort;
  // In bytes.
  size_t memory_limit;
  size_t threads;
  uint64_t seed;
  // Registers to take away, such as "x9..x17,x24".
  const char *reserve;
  // Such as "x=r3,y=r0..r7".
  const char *pins;
  // Such as "x,y".
  const char *no_spill;
  bool reorder;
  const struct OaCanceller *canceller;
} OaOptions;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Like every function that frees, it takes NULL too.
void oa_error_free(struct OaError *error);

void oa_text_free(char *text);

// It fails if the solution has no allocation.
struct OaCode *oa_solution_code(const struct OaSolution *solution, struct OaError **error);

void oa_code_free(struct OaCode *code);

// Reads an instance file.
struct OaInstance *oa_instance_read(const char *path, struct OaError **error);

struct OaInstance *oa_instance_from_json(const char *json, struct OaError **error);

void oa_instance_free(struct OaInstance *instance);

struct OaCanceller *oa_canceller_new(void);

// The searches that have it, now or later, return the best that they have.
void oa_cancel(const struct OaCanceller *canceller);

void oa_canceller_free(struct OaCanceller *canceller);

// `options` may be NULL. An infeasible instance is a status, and no error. Nor is a fault of the
// search: the solution then has the best checked allocation and no bound, and its JSON says why.
struct OaSolution *oa_solve(const struct OaInstance *instance,
                            const struct OaOptions *options,
                            struct OaError **error);

// Reads a solution from anywhere. It fails unless the checker accepts its allocation. The bound is
// only the solution's claim.
struct OaSolution *oa_check(const struct OaInstance *instance,
                            const char *json,
                            struct OaError **error);

enum OaStatus oa_solution_status(const struct OaSolution *solution);

// In thousandths, or -1 without an allocation.
int64_t oa_solution_cost(const struct OaSolution *solution);

// In thousandths, or -1 if there is none.
int64_t oa_solution_lower_bound(const struct OaSolution *solution);

// The allocated program as annotated assembly. Free it with `oa_text_free`.
char *oa_solution_listing(const struct OaSolution *solution, struct OaError **error);

// Free it with `oa_text_free`.
char *oa_solution_json(const struct OaSolution *solution, struct OaError **error);

void oa_solution_free(struct OaSolution *solution);

#ifdef __cplusplus
} // extern "C"
#endif // __cplusplus

#endif /* OPTIMAL_ALLOC_H */
