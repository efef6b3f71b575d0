/* Runs the kernel on cases from standard input, so that it can be sanitised and cross-compiled without Python. */
#include <stdio.h>
#include <stdlib.h>

#include "kernel.h"

static void *take(size_t size, size_t count) {
    void *data = malloc(size * count); /* exactly as large as promised, so that any overrun is seen */
    if (fread(data, size, count, stdin) != count) exit(2);
    return data;
}

int main(void) {
    uint32_t count;
    fputs(nms_instructions(), stderr);
    while (fread(&count, sizeof count, 1, stdin) == 1) {
        nms_settings *settings = take(sizeof *settings, 1);
        float *boxes = take(4 * sizeof(float), count), *scores = take(sizeof(float), count);
        int32_t *labels = take(sizeof(int32_t), count);
        nms_detection *out = malloc(sizeof *out * count);
        int32_t kept = (int32_t)nms(boxes, scores, labels, count, settings, out);
        fwrite(&kept, sizeof kept, 1, stdout);
        fwrite(out, sizeof *out, (size_t)kept, stdout);
        free(settings), free(boxes), free(scores), free(labels), free(out);
    }
    return 0;
}
