from . import bulk, lazy, objects

WORKLOADS = {
    workload.name: workload
    for workload in (
        bulk.ImagesMapped,
        bulk.ImagesRead,
        bulk.ImagesCopied,
        bulk.Text,
        bulk.Small,
        objects.Ragged,
        objects.RaggedTenfold,
        objects.Records,
        objects.RecordsTenfold,
        objects.Vocab,
        lazy.RaggedOpen,
        lazy.FeaturesCold,
        lazy.FeaturesWarm,
        lazy.Epoch,
    )
}
