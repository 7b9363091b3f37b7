/* The little that the parser needs of the server, on malloc so that ASan sees every byte. */
#include "compat.h"

#include "miscadmin.h"

volatile sig_atomic_t InterruptPending;

void
ProcessInterrupts(void)
{
}

void
check_stack_depth(void)
{
}

void *
palloc(Size size)
{
    return malloc(size);
}

void *
palloc_extended(Size size, int flags)
{
    return (flags & MCXT_ALLOC_ZERO) ? calloc(1, size) : malloc(size);
}

void *
repalloc_huge(void *pointer, Size size)
{
    return realloc(pointer, size);
}

void
pfree(void *pointer)
{
    free(pointer);
}
