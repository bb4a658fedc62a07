from . import bulk, objects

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
    )
}
