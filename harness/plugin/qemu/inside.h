#pragma once

// What the two files of the bridge share.

// QEMU's headers depend on their order.
// clang-format off
#include "qemu/osdep.h"
#include "cpu.h"
#include "exec/exec-all.h"
#include "qemu.h"
#include "user-internals.h"
#include "user-mmap.h"
#include "user/page-protection.h"
#include "user/signal.h"
#include "signal-common.h"
#include "qemu/plugin.h"
#include "qemu/selfmap.h"
#include "tcg/tcg-op.h"
// clang-format on

#include "bridge.h"

/// ci/build-qemu has the linker send each call of `name` from another file here.
#define WRAP(result, name, ...)                                                                    \
  result __real_##name(__VA_ARGS__);                                                               \
  result __wrap_##name(__VA_ARGS__);                                                               \
  result __wrap_##name(__VA_ARGS__)

/// Null except in a copy, in which no other event happens.
extern const struct jitrig_copy_events* copy_events;
/// Whether the program has ever mapped memory that a copy could write to and it could read.
extern bool has_shared_memory;

void stop_events(void);
/// Whether the block that is being translated is one for copies.
bool is_block_of_copy(void);
void instrument_block_of_copy(const uint64_t* addresses, size_t count);
