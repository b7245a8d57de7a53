/* A compiled template: instructions for a machine with a stack of values. */
#ifndef TAKT_IO_TEMPLATE_PROGRAM_H
#define TAKT_IO_TEMPLATE_PROGRAM_H

#include "io/template/value.h"

/* A jump's operand counts from the jump itself, so that code can be moved. */
typedef enum takt_opcode {
    TAKT_DO_CONSTANT,  /* pushes constant `operand` */
    TAKT_DO_LOAD,      /* pushes variable `operand` */
    TAKT_DO_STORE,     /* pops into it */
    TAKT_DO_SET_FIELD, /* pops a namespace and a value; constant `operand` is the field */
    TAKT_DO_UNPACK,    /* replaces a list by its `count` items, the first on top */
    TAKT_DO_ATTRIBUTE, /* constant `operand` is its name */
    TAKT_DO_ITEM,
    TAKT_DO_SLICE,
    TAKT_DO_GATHER,  /* `count` values into one of kind `operand` */
    TAKT_DO_OPERATE, /* with operator `count` */
    TAKT_DO_CHAIN,   /* the same; keeps the second operand if true, else jumps with false */
    TAKT_DO_SIGN,    /* multiplies by `operand` */
    TAKT_DO_NOT,
    TAKT_DO_CALL, /* what lies below `count` arguments */
    /* Constant `operand`, a builtin or the name of one that takt lacks, on `count` arguments. */
    TAKT_DO_FILTER,
    TAKT_DO_TEST,
    TAKT_DO_METHOD,
    TAKT_DO_JUMP,
    TAKT_DO_JUMP_UNLESS, /* pops */
    TAKT_DO_AND,         /* jumps if the top is false, else pops */
    TAKT_DO_OR,
    TAKT_DO_WRITE,
    TAKT_DO_CAPTURE,     /* opens a scope with a text of its own */
    TAKT_DO_END_CAPTURE, /* pushes that text; with `count`, as generated */
    TAKT_DO_FOR,         /* pops a list and opens a scope; with `count`, one that sifts the list */
    TAKT_DO_NEXT,        /* pushes the next item, or jumps */
    TAKT_DO_KEEP,        /* pops whether the item passes the sieve */
    TAKT_DO_END_FOR,     /* pushes what has passed; or else jumps unless the list was empty */
    TAKT_DO_MACRO,       /* pushes the macro that follows, with `count` parameters, and jumps */
    TAKT_DO_PARAMETER,   /* variable `operand`; only read, by a call */
    TAKT_DO_DEFAULT,     /* jumps if parameter `count` was given */
    TAKT_DO_RETURN,
    TAKT_DO_END
} takt_opcode;

typedef struct takt_instruction {
    uint16_t opcode;
    uint16_t count;
    int32_t operand;
    uint32_t line;
} takt_instruction;

enum {
    TAKT_TEMPLATE_MAX_VARIABLES = 1024,
    TAKT_TEMPLATE_MAX_NESTING = 64,          /* of blocks, and of an expression's open parts */
    TAKT_TEMPLATE_MAX_OPERANDS = UINT16_MAX, /* of a list or a call */
    TAKT_LOOP_VARIABLE = 0
};

struct takt_template {
    takt_instruction *code;
    takt_value *constants;
    takt_value *names;   /* of the variables */
    takt_value *globals; /* what each is before a rendering sets it */
    uint32_t code_count, constant_count, variable_count;
    uint32_t most_operands;
    bool has_generation_marks;
};

#endif
