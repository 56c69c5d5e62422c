// Finds the block that an indirect jump or a return leads to.
//
// Marks make more blocks, and QEMU's own cache has room for only one at each address, and 4,096 in
// all. So the blocks that have probes look in a larger one first.

#include "inside.h"

#include "accel/tcg/tb-hash.h"
#include "accel/tcg/tb-jmp-cache.h"
#include "exec/helper-proto-common.h"
#include "tcg/tcg-internal.h"
#include "tcg/tcg-temp-internal.h"

/// Shared by all threads. A block that is no longer valid says so in its `cflags`.
static TranslationBlock* recent_blocks[1U << 15U];

static uint32_t cluster_for_mark(const CPUState* cpu) {
  return cpu->MARK_FIELD != 0 ? MARKED_CLUSTER : 0;
}

// So a block knows whether it is entered with a mark, and most need no probe at all. Blocks can
// still be chained, since each exit is always taken with a mark or always without.
WRAP(uint32_t, curr_cflags, CPUState* cpu) {
  return cluster_for_mark(cpu) | __real_curr_cflags(cpu);
}

static __attribute__((noinline)) const void* find_other_block(CPUArchState* env, vaddr pc,
                                                              TranslationBlock** place) {
  const void* code = helper_lookup_tb_ptr(env);
  qatomic_store_release(
      place, qatomic_read(&env_cpu(env)->tb_jmp_cache->array[tb_jmp_cache_hash_func(pc)].tb));
  return code;
}

static const void* find_block(CPUArchState* env) {
  vaddr pc;
  uint64_t cs_base;
  uint32_t flags;
  cpu_get_tb_cpu_state(env, &pc, &cs_base, &flags);
  const CPUState* cpu = env_cpu(env);
  TranslationBlock** place = &recent_blocks[(pc ^ pc >> 15U) % ARRAY_SIZE(recent_blocks)];
  const TranslationBlock* block = qatomic_load_acquire(place);
  if (likely(block && block->pc == pc && block->cs_base == cs_base && block->flags == flags &&
             tb_cflags(block) == (cpu->tcg_cflags | cluster_for_mark(cpu)))) {
    return block->tc.ptr;
  }
  return find_other_block(env, pc, place);
}

WRAP(void, tcg_gen_lookup_and_goto_ptr, void) {
  static TCGHelperInfo signature = {.flags = TCG_CALL_NO_WG_SE,
                                    .typemask = dh_typemask(ptr, 0) | dh_typemask(env, 1)};
  // A copy may have a debugger's breakpoints, which QEMU's own search looks for.
  if (!events || is_block_of_copy() || (tcg_ctx->gen_tb->cflags & (CF_NO_GOTO_PTR | CF_PCREL))) {
    __real_tcg_gen_lookup_and_goto_ptr();
    return;
  }
  TCGv_ptr code = tcg_temp_ebb_new_ptr();
  tcg_gen_call1(find_block, &signature, tcgv_ptr_temp(code), tcgv_ptr_temp(tcg_env));
  tcg_gen_op1(INDEX_op_goto_ptr, TCG_TYPE_PTR, tcgv_ptr_arg(code));
  tcg_temp_free_ptr(code);
}

// All blocks are gone, and no thread is running.
WRAP(void, tcg_region_reset_all, void) {
  memset(recent_blocks, 0, sizeof recent_blocks);
  __real_tcg_region_reset_all();
}
