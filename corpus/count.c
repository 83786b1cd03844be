// A qemu plugin that writes, for each block of guest code, its address and how many of its instructions ran.
// Debian ships no header for the interface, so the few functions that are used are declared here.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct translation;
typedef uint64_t plugin;
void qemu_plugin_register_vcpu_tb_trans_cb(plugin, void (*)(plugin, struct translation *));
void qemu_plugin_register_vcpu_tb_exec_cb(struct translation *, void (*)(unsigned, void *), int flags, void *);
void qemu_plugin_register_atexit_cb(plugin, void (*)(plugin, void *), void *);
size_t qemu_plugin_tb_n_insns(const struct translation *);
uint64_t qemu_plugin_tb_vaddr(const struct translation *);

int qemu_plugin_version = INTERFACE;

static struct block {
  uint64_t address, length, runs;
  struct block *next;
} *blocks;

static void on_run(unsigned cpu, void *block) { ((struct block *)block)->runs++; }

static void on_translation(plugin id, struct translation *code) {
  struct block *block = malloc(sizeof *block);
  *block = (struct block){qemu_plugin_tb_vaddr(code), qemu_plugin_tb_n_insns(code), 0, blocks};
  qemu_plugin_register_vcpu_tb_exec_cb(code, on_run, 0, blocks = block);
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
