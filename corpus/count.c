// A qemu plugin that writes, for each block of guest code, its address and how many of its instructions ran.
// Debian ships no header for the interface, so the few functions that are used are declared here.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct translation;
struct instruction;
typedef uint64_t plugin;
void qemu_plugin_register_vcpu_tb_trans_cb(plugin, void (*)(plugin, struct translation *));
void qemu_plugin_register_vcpu_tb_exec_cb(struct translation *, void (*)(unsigned, void *), int flags, void *);
void qemu_plugin_register_atexit_cb(plugin, void (*)(plugin, void *), void *);
size_t qemu_plugin_tb_n_insns(const struct translation *);
uint64_t qemu_plugin_tb_vaddr(const struct translation *);
struct instruction *qemu_plugin_tb_get_insn(const struct translation *, size_t);
uint64_t qemu_plugin_insn_vaddr(const struct instruction *);
void qemu_plugin_register_vcpu_insn_exec_cb(struct instruction *, void (*)(unsigned, void *), int flags, void *);

enum { PAGE = 4096, LONGEST_INSTRUCTION = 15 };

int qemu_plugin_version = INTERFACE;

static struct block {
  uint64_t address, length, runs;
  struct block *next;
} *blocks;

static void on_run(unsigned cpu, void *block) { ((struct block *)block)->runs++; }

static struct block *add(uint64_t address, uint64_t length) {
  struct block *block = malloc(sizeof *block);
  *block = (struct block){address, length, 0, blocks};
  return blocks = block;
}

static void on_translation(plugin id, struct translation *code) {
  size_t length = qemu_plugin_tb_n_insns(code);
  struct instruction *last = qemu_plugin_tb_get_insn(code, length - 1);
  // qemu leaves an x86 instruction that crosses a page to the next block, but still lists it in this one.
  if (qemu_plugin_insn_vaddr(last) % PAGE > PAGE - LONGEST_INSTRUCTION) {
    qemu_plugin_register_vcpu_insn_exec_cb(last, on_run, 0, add(qemu_plugin_insn_vaddr(last), 1));
    length--;
  }
  qemu_plugin_register_vcpu_tb_exec_cb(code, on_run, 0, add(qemu_plugin_tb_vaddr(code), length));
}

static void on_end(plugin id, void *unused) {
  FILE *file = fopen("counts", "w");
  for (struct block *block = blocks; block; block = block->next)
    fprintf(file, "%" PRIu64 " %" PRIu64 "\n", block->address, block->length * block->runs);
  fclose(file);
}

int qemu_plugin_install(plugin id, const void *machine, int count, char **arguments) {
  qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
  qemu_plugin_register_atexit_cb(id, on_end, NULL);
  return 0;
}
