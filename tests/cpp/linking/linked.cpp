// Each module frees the other's chunks. Without -DTWO_MODULES, one module plays both parts.
#include "module.h"

#ifndef TWO_MODULES
#define second first
#endif

extern "C" Module first();
extern "C" Module second();

int main() {
  void *firsts = first().fill(), *seconds = second().fill();
  second().drain(firsts);
  first().drain(seconds);
}
