#include "runtime/ranks/groups.h"

#include "runtime/model/config.h"

void takt_groups_reserve(takt_groups *groups, takt_arena *arena, const takt_layout *layout,
                         uint32_t rank)
{
    groups->at = takt_layout_coordinates(layout, rank);
    for (takt_group_kind kind = 0; (int)kind < TAKT_GROUP_KINDS; kind++) {
        uint32_t room = takt_layout_group(layout, 0, kind, NULL).size;
        uint32_t *members = takt_arena_array(arena, TAKT_PURPOSE_RUNTIME, room, sizeof(uint32_t));
        takt_group group = takt_layout_group(layout, rank, kind, members);
        if (members && group.size == 0) {
            members[0] = rank;
        }
        groups->of[kind] = (takt_board_group){members, takt_max32(group.size, 1), group.place};
    }
}

uint32_t takt_batch_index(const takt_layout *layout, uint32_t rank)
{
    return rank / (takt_layout_ranks(layout) / takt_batch_count(layout));
}
