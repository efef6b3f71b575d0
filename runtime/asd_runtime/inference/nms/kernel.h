/* Class-aware non-maximum suppression. Nothing here depends on Python. */
#ifndef ASD_NMS_KERNEL_H
#define ASD_NMS_KERNEL_H

#include <stddef.h>
#include <stdint.h>

typedef struct {
    float score_threshold; /* A box needs at least this score. */
    float iou_threshold;   /* A box goes if its IoU with a better one of its class is above this. */
    float scale_x, scale_y, offset_x, offset_y; /* Output = clip(input * scale, 0, limit) + offset. */
    float limit_x, limit_y;
    int vectorised; /* 0 forces the plain loop. */
} nms_settings;

/* One kept box. Python reads this layout as a numpy record. */
typedef struct {
    float box[4];
    float score;
    int32_t label;
    int32_t row; /* its position in the input */
} nms_detection;

/* Writes the kept boxes to `out`, which has room for `count`: best first, ties in input order.
 * Boxes with a coordinate that is not finite, or with no area after clipping, are left out.
 * Returns how many were kept, or -1 if memory ran out. */
ptrdiff_t nms(const float *boxes, const float *scores, const int32_t *labels, uint32_t count,
              const nms_settings *settings, nms_detection *out);

/* "avx2", "neon" or "plain": what `vectorised` selects on this CPU. */
const char *nms_instructions(void);

#endif
