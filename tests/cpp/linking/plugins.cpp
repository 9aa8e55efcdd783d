// plugins FIRST.so SECOND.so: chunks outlive the plug-in that made them, and plug-ins load again.
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <initializer_list>

#include "module.h"

namespace {

[[noreturn]] void fail(const char* path, const char* what) {
  printf("%s: %s\n", path, what);
  exit(1);
}

class Plugin : public Module {
 public:
  Plugin(const char* path, const char* name, int scope) : path_(path), handle_(dlopen(path, RTLD_NOW | scope)) {
    void* entry = handle_ ? dlsym(handle_, name) : nullptr;
    if (!entry) fail(path, dlerror());
    Module::operator=(reinterpret_cast<Module (*)()>(entry)());
  }
  Plugin(const Plugin&) = delete;
  ~Plugin() {
    if (dlclose(handle_)) fail(path_, dlerror());
  }

 private:
  const char* path_;
  void* handle_;
};

void retain_primary_context() {
  void *driver = dlopen("libcuda.so.1", RTLD_NOW), *context;
  if (driver) reinterpret_cast<int (*)(void**, int)>(dlsym(driver, "cuDevicePrimaryCtxRetain"))(&context, 0);
}

}  // namespace

int main(int, char** paths) {
  setvbuf(stdout, nullptr, _IONBF, 0);
  for (int scope : {RTLD_LOCAL, RTLD_GLOBAL}) {
    // The first round's context ends with its plug-ins. The second's lasts, for the report at exit.
    if (scope == RTLD_GLOBAL) retain_primary_context();
    {
      Plugin second(paths[2], "second", scope);
      void *seconds = second.fill(), *firsts = Plugin(paths[1], "first", scope).fill();
      second.drain(firsts);
      Plugin(paths[1], "first", scope).drain(seconds);
    }
    for (const char* path : {paths[1], paths[2]}) {
      if (dlopen(path, RTLD_NOW | RTLD_NOLOAD)) fail(path, "is still loaded");
    }
  }
}
