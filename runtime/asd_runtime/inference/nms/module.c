/* The Python face of the kernel. It takes buffers, so it works with any numpy. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "kernel.h"

static PyObject *suppress(PyObject *module, PyObject *arguments) {
    Py_buffer boxes, scores, labels, out;
    nms_settings s;
    PyObject *result = NULL;
    (void)module;
    if (!PyArg_ParseTuple(arguments, "y*y*y*w*ff(ff)(ff)(ff)p", &boxes, &scores, &labels, &out, &s.score_threshold,
                          &s.iou_threshold, &s.scale_x, &s.scale_y, &s.offset_x, &s.offset_y, &s.limit_x, &s.limit_y,
                          &s.vectorised))
        return NULL;
    Py_ssize_t count = scores.len / (Py_ssize_t)sizeof(float);
    if (count > INT32_MAX || boxes.len != 4 * scores.len || labels.len != scores.len ||
        out.len < count * (Py_ssize_t)sizeof(nms_detection)) {
        PyErr_SetString(PyExc_ValueError, "boxes, scores and labels must have one length");
    } else {
        PyThreadState *state = PyEval_SaveThread();
        ptrdiff_t kept = nms(boxes.buf, scores.buf, labels.buf, (uint32_t)count, &s, out.buf);
        PyEval_RestoreThread(state);
        result = kept < 0 ? PyErr_NoMemory() : PyLong_FromSsize_t(kept);
    }
    PyBuffer_Release(&boxes);
    PyBuffer_Release(&scores);
    PyBuffer_Release(&labels);
    PyBuffer_Release(&out);
    return result;
}

static PyObject *instructions(PyObject *module, PyObject *unused) {
    (void)module, (void)unused;
    return PyUnicode_FromString(nms_instructions());
}

static PyMethodDef methods[] = {
    {"suppress", suppress, METH_VARARGS, "Write the kept boxes to `out` and return their number."},
    {"instructions", instructions, METH_NOARGS, "The vector instructions in use."},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_native", .m_methods = methods};

PyMODINIT_FUNC PyInit__native(void) { return PyModule_Create(&definition); }
