// Without the --wrap flags no hook would run, and malloc would give null. So nothing defines the
// function called here: its own --wrap flag does, and otherwise the linker's error gives its name.

extern "C" {
// Hidden, so that a shared library cannot leave it undefined either.
__attribute__((visibility("hidden"))) void warpslab_dropin_needs_the_wrap_flags_from_pkg_config();

void __wrap_warpslab_dropin_needs_the_wrap_flags_from_pkg_config() {}
}

// A constructor outlasts --gc-sections.
__attribute__((constructor)) static void require_flags() { warpslab_dropin_needs_the_wrap_flags_from_pkg_config(); }
