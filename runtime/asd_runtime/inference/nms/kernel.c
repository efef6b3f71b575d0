#include "kernel.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

enum { LANES = 8 };

/* The boxes kept so far for one class, a column per coordinate. Past `count`, each column has room for a whole
 * vector, and `right` is -infinity there so that those lanes overlap nothing. */
typedef struct {
    float *left, *top, *right, *bottom, *area;
    size_t count;
} kept_boxes;

typedef int (*overlap_test)(const kept_boxes *kept, const float *box, float area, float threshold);

static inline float lesser(float a, float b) { return a < b ? a : b; }
static inline float greater(float a, float b) { return a > b ? a : b; }

/* All three tests do the same float operations in the same order, so they decide alike. */
static int overlaps_plain(const kept_boxes *kept, const float *box, float area, float threshold) {
    for (size_t i = 0; i < kept->count; i++) {
        float width = greater(lesser(kept->right[i], box[2]) - greater(kept->left[i], box[0]), 0);
        float height = greater(lesser(kept->bottom[i], box[3]) - greater(kept->top[i], box[1]), 0);
        float shared = width * height;
        if (shared > threshold * (kept->area[i] + area - shared)) return 1;
    }
    return 0;
}

#if defined(__x86_64__)
#define VECTOR_NAME "avx2"
static int has_vectors(void) { return __builtin_cpu_supports("avx2"); }

__attribute__((target("avx2"))) static int overlaps_vector(const kept_boxes *kept, const float *box, float area,
                                                           float threshold) {
    const __m256 left = _mm256_set1_ps(box[0]), top = _mm256_set1_ps(box[1]), right = _mm256_set1_ps(box[2]),
                 bottom = _mm256_set1_ps(box[3]), own = _mm256_set1_ps(area), limit = _mm256_set1_ps(threshold),
                 zero = _mm256_setzero_ps();
    for (size_t i = 0; i < kept->count; i += 8) {
        __m256 width = _mm256_min_ps(_mm256_loadu_ps(kept->right + i), right) -
                       _mm256_max_ps(_mm256_loadu_ps(kept->left + i), left);
        __m256 height = _mm256_min_ps(_mm256_loadu_ps(kept->bottom + i), bottom) -
                        _mm256_max_ps(_mm256_loadu_ps(kept->top + i), top);
        __m256 shared = _mm256_max_ps(width, zero) * _mm256_max_ps(height, zero);
        __m256 allowed = limit * (_mm256_loadu_ps(kept->area + i) + own - shared);
        if (_mm256_movemask_ps(_mm256_cmp_ps(shared, allowed, _CMP_GT_OQ))) return 1;
    }
    return 0;
}
#elif defined(__aarch64__)
#define VECTOR_NAME "neon"
static int has_vectors(void) { return 1; }

static int overlaps_vector(const kept_boxes *kept, const float *box, float area, float threshold) {
    const float32x4_t left = vdupq_n_f32(box[0]), top = vdupq_n_f32(box[1]), right = vdupq_n_f32(box[2]),
                      bottom = vdupq_n_f32(box[3]), own = vdupq_n_f32(area), limit = vdupq_n_f32(threshold),
                      zero = vdupq_n_f32(0);
    for (size_t i = 0; i < kept->count; i += 4) {
        float32x4_t width = vminq_f32(vld1q_f32(kept->right + i), right) - vmaxq_f32(vld1q_f32(kept->left + i), left);
        float32x4_t height = vminq_f32(vld1q_f32(kept->bottom + i), bottom) - vmaxq_f32(vld1q_f32(kept->top + i), top);
        float32x4_t shared = vmaxq_f32(width, zero) * vmaxq_f32(height, zero);
        if (vmaxvq_u32(vcgtq_f32(shared, limit * (vld1q_f32(kept->area + i) + own - shared)))) return 1;
    }
    return 0;
}
#else
#define VECTOR_NAME "plain"
#define overlaps_vector overlaps_plain
static int has_vectors(void) { return 0; }
#endif

const char *nms_instructions(void) { return has_vectors() ? VECTOR_NAME : "plain"; }

/* A sort key in the high half, an index in the low half. */
static inline uint64_t entry(uint32_t key, size_t index) { return (uint64_t)key << 32 | index; }

/* A key that rises as the score falls. */
static inline uint32_t descending(float score) {
    uint32_t bits;
    score += 0.0f; /* -0 and +0 are a tie. */
    memcpy(&bits, &score, sizeof bits);
    return bits >> 31 ? bits : ~bits & 0x7fffffffu;
}

/* A stable radix sort by key. Bytes in which all keys agree cost no pass. */
static void sort(uint64_t *entries, uint64_t *spare, size_t count) {
    uint64_t varying = 0, *from = entries, *to = spare;
    for (size_t i = 1; i < count; i++) varying |= entries[i] ^ entries[0];
    for (int shift = 32; shift < 64; shift += 8) {
        if (!(varying >> shift & 255)) continue;
        uint32_t starts[257] = {0};
        for (size_t i = 0; i < count; i++) starts[(from[i] >> shift & 255) + 1]++;
        for (int digit = 1; digit < 256; digit++) starts[digit] += starts[digit - 1];
        for (size_t i = 0; i < count; i++) to[starts[from[i] >> shift & 255]++] = from[i];
        uint64_t *sorted = to;
        to = from;
        from = sorted;
    }
    if (from != entries) memcpy(entries, from, count * sizeof *entries);
}

/* Scales and clips a box. Returns whether anything is left of it. */
static inline int place(const float *box, const nms_settings *s, float *placed) {
    for (int i = 0; i < 4; i++) {
        if (!isfinite(box[i])) return 0;
        placed[i] = lesser(greater(box[i] * (i & 1 ? s->scale_y : s->scale_x), 0), i & 1 ? s->limit_y : s->limit_x);
    }
    return placed[2] > placed[0] && placed[3] > placed[1];
}

static inline void keep(kept_boxes *kept, const float *box, float area) {
    size_t i = kept->count++;
    if (i % LANES == 0)
        for (size_t lane = i; lane < i + LANES; lane++) {
            kept->left[lane] = kept->top[lane] = kept->bottom[lane] = kept->area[lane] = 0;
            kept->right[lane] = -INFINITY;
        }
    kept->left[i] = box[0], kept->top[i] = box[1], kept->right[i] = box[2], kept->bottom[i] = box[3];
    kept->area[i] = area;
}

ptrdiff_t nms(const float *boxes, const float *scores, const int32_t *labels, uint32_t count,
              const nms_settings *settings, nms_detection *out) {
    size_t room = (size_t)count + LANES;
    uint64_t *by_score = malloc(room * (3 * sizeof(uint64_t) + 9 * sizeof(float) + 1));
    if (!by_score) return -1;
    uint64_t *by_class = by_score + room, *spare = by_class + room;
    float *placed = (float *)(spare + room), *columns = placed + 4 * room;
    uint8_t *survives = (uint8_t *)(columns + 5 * room);
    kept_boxes kept = {columns, columns + room, columns + 2 * room, columns + 3 * room, columns + 4 * room, 0};
    overlap_test overlaps = settings->vectorised && has_vectors() ? overlaps_vector : overlaps_plain;

    size_t passing = 0;
    for (size_t i = 0; i < count; i++)
        if (scores[i] >= settings->score_threshold && place(boxes + 4 * i, settings, placed + 4 * i))
            by_score[passing++] = entry(descending(scores[i]), i);
    sort(by_score, spare, passing);
    for (size_t rank = 0; rank < passing; rank++) {
        uint32_t i = (uint32_t)by_score[rank];
        by_class[rank] = entry((uint32_t)labels[i], i);
    }
    sort(by_class, spare, passing);

    for (size_t rank = 0; rank < passing; rank++) {
        if (rank && (by_class[rank] ^ by_class[rank - 1]) >> 32) kept.count = 0;
        size_t i = (uint32_t)by_class[rank];
        const float *box = placed + 4 * i;
        float area = (box[2] - box[0]) * (box[3] - box[1]);
        survives[i] = !overlaps(&kept, box, area, settings->iou_threshold);
        if (survives[i]) keep(&kept, box, area);
    }

    ptrdiff_t written = 0;
    for (size_t rank = 0; rank < passing; rank++) {
        size_t i = (uint32_t)by_score[rank];
        if (!survives[i]) continue;
        const float *box = placed + 4 * i, x = settings->offset_x, y = settings->offset_y;
        out[written++] =
            (nms_detection){{box[0] + x, box[1] + y, box[2] + x, box[3] + y}, scores[i], labels[i], (int32_t)i};
    }
    free(by_score);
    return written;
}
