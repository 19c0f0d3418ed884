// One GRU step, products and gates in one kernel. The grid is runs of slots by runs of units.
// A lane owns one unit, and a warp every WARPS-th slot.

#include "product.cuh"

static_assert(GRU_UNITS == WARP && GRU_UNITS == DEPTH, "the lanes cover the units and their padding");
constexpr u32 OWN_SLOTS = GRU_ROWS / WARPS;

// Reset, update and candidate inputs of the thread's unit, for each of its slots.
struct Gates {
    f32 at[OWN_SLOTS][3];
};

// The block's share of a step.
struct Share {
    const Slot* slots;
    u32 count;
    u32 hidden;
};

DEVICE Share share_of(const Slot* slots, u32 count, const Recurrence& recurrence) {
    const u32 first = blockIdx.x * GRU_ROWS;
    return {slots + first, min(GRU_ROWS, count - first), recurrence.layer.outputs / 3};
}

// Spare lanes and warps redo the last unit and slot, so that only the stores need a guard.
DEVICE u32 real_unit(const Share& share, u32 offset) {
    return min(blockIdx.y * GRU_UNITS + offset, share.hidden - 1);
}
DEVICE u32 own_slot(const Share& share, u32 i) { return min(i * WARPS + warp(), share.count - 1); }

// layer(x), where each slot reads row x_row(slot).
template <class XRow>
DEVICE Gates multiply_gates(const Share& share, const Operand& x, XRow x_row, const Layer& layer) {
    auto& tile = shared_memory<Tile<GRU_ROWS, 3 * GRU_UNITS>, GRU_SHARED_BYTES>();
    auto output = [&](u32 column) {
        return column / GRU_UNITS * share.hidden + real_unit(share, column % GRU_UNITS);
    };
    multiply(tile, share.count, x, [&](u32 slot) { return x_row(share.slots[slot]); }, layer.weight, output);
    Gates gates;
#pragma unroll
    for (u32 gate = 0; gate < 3; gate++) {
        const u32 column = gate * GRU_UNITS + lane();
        const f32 bias = widen(layer.bias[output(column)]);
#pragma unroll
        for (u32 i = 0; i < OWN_SLOTS; i++) gates.at[i][gate] = tile.sums[own_slot(share, i)][column] + bias;
    }
    return gates;
}

// Adds row row_for(slot) of a [rows, 3 * hidden] matrix.
template <class Row>
DEVICE void add_gates(Gates& gates, const Share& share, const f32* matrix, Row row_for) {
#pragma unroll
    for (u32 i = 0; i < OWN_SLOTS; i++) {
        const f32* row = matrix + u64(row_for(share.slots[own_slot(share, i)])) * 3 * share.hidden;
#pragma unroll
        for (u32 gate = 0; gate < 3; gate++) {
            gates.at[i][gate] += row[gate * share.hidden + real_unit(share, lane())];
        }
    }
}

DEVICE f32 sigmoid(f32 x) { return __fdividef(1.0f, 1.0f + __expf(-x)); }

// Stores the new states for the next product and, if `states` is not null, as f32 rows too.
DEVICE void advance(const Share& share, const Recurrence& recurrence, const Gates& x, f32* states) {
    const u32 unit = blockIdx.y * GRU_UNITS + lane();
    // Loaded first, so that the product hides their latency.
    Slot slots[OWN_SLOTS];
    f32 old[OWN_SLOTS];
#pragma unroll
    for (u32 i = 0; i < OWN_SLOTS; i++) {
        slots[i] = share.slots[own_slot(share, i)];
        old[i] = load_split(recurrence.before, slots[i].source, unit);
    }
    auto source = [](const Slot& slot) { return slot.source; };
    const Gates h = multiply_gates(share, recurrence.before, source, recurrence.layer);
#pragma unroll
    for (u32 i = 0; i < OWN_SLOTS; i++) {
        if (i * WARPS + warp() >= share.count) continue;
        const f32 reset = sigmoid(x.at[i][0] + h.at[i][0]), update = sigmoid(x.at[i][1] + h.at[i][1]);
        // Explicit fused operations round alike in every unrolled copy, whichever slot a row gets.
        const f32 candidate = tanhf(fmaf(reset, h.at[i][2], x.at[i][2]));
        const f32 state = fmaf(update, old[i] - candidate, candidate);
        store_split(recurrence.after, slots[i].row, unit, unit < share.hidden ? state : 0.0f);
        if (states && unit < share.hidden) states[u64(slots[i].input) * share.hidden + unit] = state;
    }
}

// A step over given sequences, whose input products are ready.
KERNEL(SequenceStep) {
    const Share share = share_of(args.slots, args.count, args.recurrence);
    Gates x = {};
    add_gates(x, share, args.gates, [](const Slot& slot) { return slot.input; });
    advance(share, args.recurrence, x, args.states);
}

// A step of one decoder layer. The lowest gathers its embeddings as it multiplies them.
KERNEL(DecoderStep) {
    const u32 count = args.step.counts[args.step.number];
    if (blockIdx.x * GRU_ROWS >= count) return;
    const Share share = share_of(args.step.live, count, args.recurrence);
    auto x_row = [&](const Slot& slot) { return args.lowest ? slot.input : slot.row; };
    Gates x = multiply_gates(share, args.x, x_row, args.input);
    if (args.conditioning) {
        add_gates(x, share, args.conditioning, [&](const Slot& slot) { return slot.row / args.step.width; });
    }
    // The recurrent product reuses the tile.
    __syncthreads();
    advance(share, args.recurrence, x, nullptr);
}
