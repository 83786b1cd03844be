// Calls one kernel of a cipher, whose parameters and arguments are macros, and prints what it wrote.
#include "digest.h"

extern void *kept;

int main(void) {
  static _Alignas(64) unsigned char memory[4][2048];
  unsigned char *a = memory[0], *b = memory[1], *c = memory[2], *d = memory[3];
  // Small limbs keep the signed arithmetic of the field elements in range.
  for (unsigned at = 0; at < sizeof memory; at++)
    memory[at / 2048][at % 2048] = at % 4 == 3 ? 0 : at * 2654435761u >> 24;
  ((void (*)(PARAMETERS))kept)(ARGUMENTS);
  see(memory, sizeof memory);
  show("memory");
  return 0;
}
