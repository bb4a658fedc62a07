from . import bulk, lazy, objects, startup, writing

WORKLOADS = {
    workload.name: workload
    for workload in (
        bulk.ImagesMapped,
        bulk.ImagesRead,
        bulk.ImagesCopied,
        bulk.Text,
        bulk.Small,
        objects.Ragged,
        objects.RaggedScaling,
        objects.Records,
        objects.RecordsScaling,
        objects.Vocab,
        lazy.RaggedOpen,
        lazy.FeaturesCold,
        lazy.FeaturesWarm,
        lazy.Epoch,
        writing.Save,
        writing.ToT7,
        writing.ToNpz,
        writing.ToHdf5,
        startup.Import,
    )
}
