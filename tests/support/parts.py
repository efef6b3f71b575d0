"""What is behind a `Detector`, for tests of what its public methods do not offer."""


def library_of(detector):
    return detector._library


def pipeline_of(detector):
    return detector._pipeline


def class_inputs(detector, threshold=0):
    return library_of(detector).matrix().inputs(threshold)


def columns(detector):
    return {
        entry.name: (entry.kind, entry.column.weights.tobytes(), entry.column.bias, entry.threshold)
        for entry in library_of(detector).in_use()
    }
