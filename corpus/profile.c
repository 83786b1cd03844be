// Writes `raw.profile` when an instrumented program ends. Debian has clang's own runtime only for the host.
#include <stdint.h>
#include <stdio.h>

#include <llvm/ProfileData/InstrProfData.inc>

enum {
#define VALUE_PROF_KIND(name, value, description) name = value,
#include <llvm/ProfileData/InstrProfData.inc>
};

typedef void *IntPtrT;
typedef struct __attribute__((aligned(8))) {
#define INSTR_PROF_DATA(type, llvm_type, name, value) type name;
#include <llvm/ProfileData/InstrProfData.inc>
} Record;

typedef struct {
#define INSTR_PROF_RAW_HEADER(type, name, value) type name;
#include <llvm/ProfileData/InstrProfData.inc>
} Header;

extern Record __start___llvm_prf_data[], __stop___llvm_prf_data[];
extern uint64_t __start___llvm_prf_cnts[], __stop___llvm_prf_cnts[], __llvm_profile_raw_version;
extern char __start___llvm_prf_names[], __stop___llvm_prf_names[];

__attribute__((destructor)) static void write_profile(void) {
  Header header = {
      .Magic = sizeof(void *) == 8 ? INSTR_PROF_RAW_MAGIC_64 : INSTR_PROF_RAW_MAGIC_32,
      .Version = __llvm_profile_raw_version,
      .NumData = __stop___llvm_prf_data - __start___llvm_prf_data,
      .NumCounters = __stop___llvm_prf_cnts - __start___llvm_prf_cnts,
      .NamesSize = __stop___llvm_prf_names - __start___llvm_prf_names,
      .CountersDelta = (uintptr_t)__start___llvm_prf_cnts - (uintptr_t)__start___llvm_prf_data,
      .ValueKindLast = IPVK_Last,
  };
  FILE *file = fopen("raw.profile", "wb");
  fwrite(&header, sizeof header, 1, file);
  fwrite(__start___llvm_prf_data, sizeof(Record), header.NumData, file);
  fwrite(__start___llvm_prf_cnts, sizeof(uint64_t), header.NumCounters, file);
  fwrite(__start___llvm_prf_names, 1, header.NamesSize, file);
  fwrite((char[8]){0}, 1, -header.NamesSize % 8, file);
  fclose(file);
}
