// Puts the plugin's probes into the blocks that QEMU translates.
//
// QEMU's own way of doing that is bypassed. It would make each of the guest's loads and stores keep
// its value for a callback, whether or not there is one.

#include "inside.h"

#include "exec/translator.h"
#include "tcg/tcg-temp-internal.h"

#define FIELD_OFFSET(field) ((intptr_t)offsetof(CPUState, field) - (intptr_t)offsetof(ArchCPU, env))

// Of the block that is being translated, which holds the lock.
static const DisasContextBase* translator;
static size_t latest_index;
static uint64_t instruction_starts[TCG_MAX_INSNS + 1], instruction_ends[TCG_MAX_INSNS];
static TCGOp* instruction_ops[TCG_MAX_INSNS];

/// QEMU takes a plugin's callbacks away as the process exits, while other threads run on.
static bool has_callbacks(void) { return test_bit(QEMU_PLUGIN_EV_VCPU_INIT, plugin.mask); }

// It then throws away the blocks that have probes, which matters only to those threads.
WRAP(void, tb_flush, CPUState* cpu) {
  if (!events || has_callbacks() || CPU_NEXT(first_cpu)) {
    __real_tb_flush(cpu);
  }
}

WRAP(bool, plugin_gen_tb_start, CPUState* cpu, const DisasContextBase* context) {
  translator = context;
  return has_callbacks();
}

WRAP(void, plugin_gen_insn_start, CPUState* cpu, const DisasContextBase* context) {
  latest_index = context->num_insns - 1;
  instruction_starts[latest_index] = context->pc_next;
  instruction_ops[latest_index] = context->insn_start;
}

WRAP(void, plugin_gen_insn_end, void) {
  instruction_ends[latest_index] = translator->fake_insn
                                       ? instruction_starts[latest_index] + translator->record_len
                                       : translator->pc_next;
}

// The translator may have taken its last instruction back.
WRAP(void, plugin_gen_tb_end, CPUState* cpu, size_t count) {
  instruction_starts[count] = instruction_ends[count - 1];
  for (size_t index = 0; index < count; ++index) {
    if (instruction_ops[index]->opc != INDEX_op_insn_start) {
      events->broken("an instruction does not start where its translator said");
    }
    instruction_ops[index] = QTAILQ_NEXT(instruction_ops[index], link);
  }
  // A temporary that was freed may still be live where we insert.
  tcg_temp_ebb_reset_freed(tcg_ctx);
  tcg_ctx->emit_before_op = instruction_ops[0];
  guard_rewritable_block(instruction_starts[0], instruction_starts[count]);
  if (is_block_of_copy()) {
    instrument_block_of_copy(instruction_starts, count);
  } else {
    const bool is_marked = (tcg_ctx->gen_tb->cflags & MARKED_CLUSTER) != 0;
    if (cpu->MARK_FIELD != 0 && !is_marked) {
      events->broken("QEMU does not call curr_cflags through it");
    }
    was_rewound = false;
    struct jitrig_block block = {
        .count = count, .addresses = instruction_starts, .is_marked = is_marked};
    describe_block(&block);
    events->translating(this_thread, &block);
  }
  tcg_ctx->emit_before_op = NULL;
}

/// The variable in which translated code keeps a register. Null if it has none.
static TCGTemp* variable_of(unsigned number) {
  static TCGTemp* known[256];
  if (known[number] == NULL) {
    ptrdiff_t offset = 0;
    const enum jitrig_register_place place =
        jitrig_qemu_find_register((struct jitrig_cpu*)cpu_env(thread_cpu), number, &offset);
    for (TCGTemp* each = tcg_ctx->temps; each < tcg_ctx->temps + tcg_ctx->nb_globals; ++each) {
      const enum jitrig_register_place its_place =
          each->indirect_reg ? JITRIG_REGISTER_IN_WINDOW : JITRIG_REGISTER_IN_CPU;
      if (each->kind == TEMP_GLOBAL && each->mem_offset == offset && its_place == place) {
        known[number] = each;
      }
    }
  }
  return known[number];
}

bool jitrig_qemu_can_pass(unsigned number) { return number < 256 && variable_of(number) != NULL; }

/// Zero-extended. The caller frees it.
static TCGv_i64 value_of(unsigned number) {
  TCGTemp* variable = variable_of(number);
  if (!variable) {
    events->broken("translated code has no variable for the stack pointer");
  }
  TCGv_i64 value = tcg_temp_ebb_new_i64();
  if (variable->base_type == TCG_TYPE_I64) {
    tcg_gen_mov_i64(value, temp_tcgv_i64(variable));
  } else {
    tcg_gen_extu_i32_i64(value, temp_tcgv_i32(variable));
  }
  return value;
}

void jitrig_qemu_call(const struct jitrig_call* call) {
  // A callback may read the registers, and writes none. Those that it is not given cost nothing.
  enum {
    two = dh_typemask(void, 0) | dh_typemask(ptr, 1) | dh_typemask(ptr, 2),
    three = two | dh_typemask(i64, 3),
    four = three | dh_typemask(i64, 4),
  };
  static TCGHelperInfo signatures[] = {{.flags = TCG_CALL_NO_WG, .typemask = two},
                                       {.flags = TCG_CALL_NO_WG, .typemask = three},
                                       {.flags = TCG_CALL_NO_WG, .typemask = four}};
  tcg_ctx->emit_before_op = instruction_ops[call->index];
  TCGLabel* unmarked = call->needs_mark ? gen_new_label() : NULL;
  if (unmarked) {
    TCGv_i64 mark = tcg_temp_ebb_new_i64();
    tcg_gen_ld_i64(mark, tcg_env, FIELD_OFFSET(MARK_FIELD));
    tcg_gen_brcondi_i64(TCG_COND_EQ, mark, 0, unmarked);
    tcg_temp_free_i64(mark);
  }
  TCGv_ptr thread = tcg_temp_ebb_new_ptr();
  tcg_gen_ld_ptr(thread, tcg_env, FIELD_OFFSET(THREAD_FIELD));
  TCGv_i64 values[ARRAY_SIZE(call->registers)] = {NULL};
  for (size_t index = 0; index < call->register_count; ++index) {
    values[index] = value_of(call->registers[index]);
  }
  if (values[2]) {
    tcg_gen_add_i64(values[1], values[1], values[2]);
  }
  tcg_gen_call4(call->callback, &signatures[MIN(call->register_count, 2)], NULL,
                tcgv_ptr_temp(thread), tcgv_ptr_temp(tcg_constant_ptr(call->data)),
                tcgv_i64_temp(values[0]), tcgv_i64_temp(values[1]));
  for (size_t index = 0; index < call->register_count; ++index) {
    tcg_temp_free_i64(values[index]);
  }
  tcg_temp_free_ptr(thread);
  if (unmarked) {
    gen_set_label(unmarked);
  }
}

void jitrig_qemu_set_mark(size_t index, uintptr_t mark) {
  tcg_ctx->emit_before_op = instruction_ops[index];
  tcg_gen_st_i64(tcg_constant_i64(mark), tcg_env, FIELD_OFFSET(MARK_FIELD));
}

uintptr_t* jitrig_qemu_mark(struct jitrig_cpu* cpu) {
  return (uintptr_t*)&env_cpu((CPUArchState*)cpu)->MARK_FIELD;
}
