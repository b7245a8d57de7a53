/* Tells AddressSanitizer which bytes of the arena are dead. Without it these do nothing. */
#ifndef TAKT_ARENA_POISON_H
#define TAKT_ARENA_POISON_H

#include <stddef.h>

#if defined(__SANITIZE_ADDRESS__)
#define TAKT_POISONS 1
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define TAKT_POISONS 1
#endif
#endif

#ifdef TAKT_POISONS
#include <sanitizer/asan_interface.h>
#define takt_poison(memory, bytes) __asan_poison_memory_region((memory), (bytes))
#define takt_unpoison(memory, bytes) __asan_unpoison_memory_region((memory), (bytes))
#else
#define TAKT_POISONS 0
#define takt_poison(memory, bytes) ((void)(memory), (void)(bytes))
#define takt_unpoison(memory, bytes) ((void)(memory), (void)(bytes))
#endif

#endif
