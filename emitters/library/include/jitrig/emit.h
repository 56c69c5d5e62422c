#ifndef JITRIG_EMIT_H
#define JITRIG_EMIT_H

/* Describe generated code, get a debug object for it, and register that with debuggers.
 *
 * Zero is the default for every field, so start from `{0}`. No pointer is kept after a call
 * returns, except those of `jitrig_shared_interface`. Any thread may call these functions, but a
 * signal handler may not. */

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum jitrig_status {
  JITRIG_OK,
  JITRIG_UNKNOWN_TARGET,
  JITRIG_BAD_OPTION,   /* Or a missing argument. */
  JITRIG_BAD_FUNCTION, /* Its name, address, size or details, or an overlap with another. */
  JITRIG_BAD_LINE,
  JITRIG_BAD_EVENT,
  JITRIG_TOO_LARGE,
  JITRIG_UNSUPPORTED,
  JITRIG_BUSY,
  JITRIG_OUT_OF_MEMORY
} jitrig_status;

/* The place and the cause of this thread's last error. Valid until its next one. */
const char* jitrig_error_message(void);

/* Each means what the `.cfi_` directive of that name means. */
typedef enum jitrig_event_kind {
  JITRIG_DEF_CFA,            /* CFA = reg + value */
  JITRIG_DEF_CFA_REGISTER,   /* CFA = reg + the current offset */
  JITRIG_DEF_CFA_OFFSET,     /* CFA = the current register + value */
  JITRIG_DEF_CFA_EXPRESSION, /* CFA = expression */
  JITRIG_OFFSET,             /* reg is saved at CFA + value */
  JITRIG_VAL_OFFSET,         /* reg's value is CFA + value */
  JITRIG_IN_REGISTER,        /* reg is in register number value */
  JITRIG_EXPRESSION,         /* reg is saved at the address that expression gives */
  JITRIG_VAL_EXPRESSION,     /* reg's value is what expression gives */
  JITRIG_RESTORE,            /* reg has the rule that it had on entry */
  JITRIG_SAME_VALUE,
  JITRIG_UNDEFINED,
  JITRIG_REMEMBER_STATE,
  JITRIG_RESTORE_STATE,
  JITRIG_WINDOW_SAVE,
  JITRIG_NEGATE_RA_STATE,
  JITRIG_ARGS_SIZE,
  JITRIG_ESCAPE /* expression holds call-frame instructions, copied as they are */
} jitrig_event_kind;

typedef struct jitrig_event {
  uint64_t at;   /* Bytes from the function's start to the first instruction that sees it. */
  uint32_t kind; /* A jitrig_event_kind. */
  uint32_t reg;  /* A DWARF number. */
  int64_t value;
  const uint8_t* expression;
  size_t expression_size;
} jitrig_event;

/* From `at` up to the next entry, the code belongs to this source line. */
typedef struct jitrig_line {
  uint64_t at;
  uint32_t line;
  /* Nonzero where a breakpoint on the function belongs; without any, on its first instruction. */
  uint32_t ends_prologue;
  const char* file; /* Null for the function's own. */
} jitrig_line;

/* In bytes from the function's start. `end` is the first byte after it. */
typedef struct jitrig_range {
  uint64_t begin;
  uint64_t end;
} jitrig_range;

/* A call that was inlined or, with no name, a block that has variables of its own. */
typedef struct jitrig_scope {
  const char* name;
  /* Zero for the function itself, and N for its Nth scope, which must come before this one. */
  uint32_t parent;
  const jitrig_range* ranges; /* Ascending, within the parent's, and apart from its siblings'. */
  size_t range_count;
  uint32_t call_line;
  const char* call_file; /* Null for the function's own. */
} jitrig_scope;

typedef enum jitrig_type_kind {
  JITRIG_SIGNED,
  JITRIG_UNSIGNED,
  JITRIG_FLOAT,
  JITRIG_POINTER,
  JITRIG_STRUCT
} jitrig_type_kind;

typedef struct jitrig_member {
  const char* name;
  const struct jitrig_type* type;
  uint32_t offset;
} jitrig_member;

typedef struct jitrig_type {
  uint32_t kind;                     /* A jitrig_type_kind. */
  const char* name;                  /* A pointer has none. */
  uint32_t size;                     /* A pointer's is the target's. */
  const struct jitrig_type* pointee; /* Null for void. */
  const jitrig_member* members;
  size_t member_count;
} jitrig_type;

typedef enum jitrig_location_kind {
  JITRIG_OPTIMIZED_OUT,
  JITRIG_REGISTER, /* in reg */
  JITRIG_FRAME,    /* at CFA + value */
  JITRIG_MEMORY,   /* at reg + value */
  JITRIG_CONSTANT  /* value holds its bits */
} jitrig_location_kind;

/* From `at` up to the next entry, the variable is here. */
typedef struct jitrig_location {
  uint64_t at;
  uint32_t kind; /* A jitrig_location_kind. */
  uint32_t reg;
  int64_t value;
} jitrig_location;

typedef struct jitrig_variable {
  const char* name;
  const jitrig_type* type;
  const jitrig_location* locations; /* Ascending by `at`. It is optimised out before the first. */
  size_t location_count;
  uint32_t scope; /* As a scope's `parent`. */
  uint32_t is_parameter;
} jitrig_variable;

typedef enum jitrig_handler_kind {
  JITRIG_CLEAN_UP,
  JITRIG_CATCH_ALL,
  JITRIG_CATCH_TYPE
} jitrig_handler_kind;

/* Where an exception goes when it comes out of some calls. Handlers that have the same calls must
 * be neighbours, with one landing pad, and are tried in turn. The pad is given the exception and a
 * selector: zero to clean up, and N when the function's Nth handler catches it. */
typedef struct jitrig_handler {
  jitrig_range calls; /* It must hold the last byte before each call's return address. */
  uint64_t landing_pad;
  uint32_t kind;      /* A jitrig_handler_kind. */
  uint64_t type_info; /* For JITRIG_CATCH_TYPE: the address of its std::type_info. */
} jitrig_handler;

enum jitrig_function_flags {
  JITRIG_NO_ROWS = 1,           /* Leave it out of the unwind table. */
  JITRIG_SIGNAL_FRAME = 2,      /* Its caller was interrupted, and made no call. */
  JITRIG_OWN_RETURN_COLUMN = 4, /* Use `return_column`, not the ABI's. */
  JITRIG_SECOND_KEY = 8         /* It signs its return address with AArch64's key B. */
};

typedef struct jitrig_function {
  const char* name;
  uint64_t address; /* With the mode bit, for Thumb code. */
  uint64_t size;
  const char* file;
  const jitrig_line* lines; /* Ascending by `at`. */
  size_t line_count;
  const jitrig_event* events; /* Changes to the ABI's row on entry, ascending by `at`. */
  size_t event_count;
  uint32_t flags; /* jitrig_function_flags */
  uint32_t return_column;
  uint64_t descriptor_address; /* PowerPC's ELFv1. */
  uint64_t toc;
  uint8_t local_entry_offset; /* PowerPC's ELFv2. */
} jitrig_function;

/* What a function may say beyond its lines and its frame. */
typedef struct jitrig_details {
  const jitrig_scope* scopes;
  size_t scope_count;
  const jitrig_variable* variables; /* Parameters in their order. */
  size_t variable_count;
  const jitrig_handler* handlers; /* Ascending. They need JITRIG_IN_PROCESS. */
  size_t handler_count;
} jitrig_details;

enum jitrig_object_type { JITRIG_EXECUTABLE, JITRIG_RELOCATABLE, JITRIG_SHARED };

enum jitrig_option_flags {
  JITRIG_DEBUG_FRAME = 1,   /* Write .debug_frame in place of .eh_frame. */
  JITRIG_TEXT_RELATIVE = 2, /* Addresses from the start of .text, which only GDB reads. */
  JITRIG_IN_PROCESS = 4,    /* On registering, let exceptions and backtrace() cross the code too. */
  JITRIG_PERF_MAP = 8,      /* On registering, add the names to /tmp/perf-PID.map. */
  JITRIG_JITDUMP = 16       /* On registering, add the code, lines and rows to a jitdump. */
};

typedef struct jitrig_options {
  uint32_t flags;        /* jitrig_option_flags */
  uint8_t type;          /* A jitrig_object_type. */
  uint8_t dwarf_version; /* 2 to 5; zero for 4. */
  /* Functions with less than this between them share a section, which then claims those bytes.
   * Zero for 16. */
  uint64_t code_alignment;
  const char* directory; /* Where relative file names start. */
} jitrig_options;

/* Wherever they appear, `options` may be null, and a null `target` is this program's. */

/* Gives the DWARF number of a register such as "rbx" or "x19". */
jitrig_status jitrig_find_register(const char* target, const char* name, uint32_t* number);

/* Gives an ELF file that describes the functions, for free(). */
jitrig_status jitrig_write_object(const char* target, const jitrig_function* functions,
                                  size_t count, const jitrig_options* options, void** object,
                                  size_t* size);

/* The same, with `count` details: those of each function in turn. */
jitrig_status jitrig_write_detailed_object(const char* target, const jitrig_function* functions,
                                           const jitrig_details* details, size_t count,
                                           const jitrig_options* options, void** object,
                                           size_t* size);

typedef struct jitrig_registration jitrig_registration;

/* Registers one object that describes the functions, which are this process's. */
jitrig_status jitrig_register(const jitrig_function* functions, size_t count,
                              const jitrig_options* options, jitrig_registration** registration);
/* The same, with `count` details. */
jitrig_status jitrig_register_detailed(const jitrig_function* functions,
                                       const jitrig_details* details, size_t count,
                                       const jitrig_options* options,
                                       jitrig_registration** registration);
/* Gives the room that must be left unused after a function for JITRIG_JITDUMP: perf looks for the
 * function's table there. Its address need not be known yet. */
jitrig_status jitrig_jitdump_padding(const jitrig_function* function, uint64_t* padding);

/* Hands a copy of a finished object to debuggers. */
jitrig_status jitrig_register_object(const void* object, size_t size,
                                     jitrig_registration** registration);
/* Call it before the code is freed or overwritten. Accepts null. */
void jitrig_unregister(jitrig_registration* registration);

/* Another JIT's side of the GDB interface. */
typedef struct jitrig_shared_interface {
  /* Both null for the __jit_debug_descriptor and __jit_debug_register_code that the linker chose.
   * Ours are weak, so those are the other JIT's if it defines them. */
  void* descriptor;
  void (*register_code)(void);
  /* The lock that the other JIT holds while it edits the list. Both null when it has none. */
  void (*lock)(void* context);
  void (*unlock)(void* context);
  void* context;
} jitrig_shared_interface;

/* Null restores the default. Fails with JITRIG_BUSY while anything of ours is registered. */
jitrig_status jitrig_share_interface(const jitrig_shared_interface* shared);

#ifdef __cplusplus
}
#endif

#endif
