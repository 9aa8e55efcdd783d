// What module.cu exports, under the name that -DMODULE gives it.
#pragma once

struct Module {
  // Returns a device table of stamped chunks, far more than CUDA's heap holds. Null with no GPU.
  void* (*fill)();
  // Checks and frees any module's table, and prints "served", "no GPU" or what went wrong.
  void (*drain)(void* table);
};
