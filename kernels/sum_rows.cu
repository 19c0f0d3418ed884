// Adds each group's rows to one row, in the group's order. One block a group.

#include "operand.cuh"

template <class Value>
DEVICE void add_group(const RowGroups& groups, f32* into, u32 columns, Value value) {
    const u32 begin = groups.offsets[blockIdx.x], end = groups.offsets[blockIdx.x + 1];
    f32* row = into + u64(blockIdx.x) * columns;
    for (u32 column = threadIdx.x; column < columns; column += THREADS) {
        f32 sum = row[column];
        for (u32 i = begin; i < end; i++) sum += value(groups.members[i], column);
        row[column] = sum;
    }
}

KERNEL(Lookup) {
    add_group(args.groups, args.into, args.columns,
              [&](u32 row, u32 column) { return widen(row_of(args.table, row)[column]); });
}

KERNEL(AddRows) {
    add_group(args.groups, args.into, args.columns,
              [&](u32 row, u32 column) { return args.x[u64(row) * args.columns + column]; });
}
