from . import bulk, frames, lazy, objects, remote, sources, startup, training, writing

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
        training.Padded,
        training.Tables,
        training.WholeBatches,
        training.SampleFiles,
        remote.OpenOverHttp,
        remote.BatchOverHttp,
        sources.TarMember,
        frames.ToArrow,
        frames.ArrowScaling,
        frames.ToParquet,
        writing.DumpRecords,
        writing.DumpRagged,
        writing.Save,
        writing.SaveInSlices,
        writing.ToT7,
        writing.ToNpz,
        writing.ToHdf5,
        startup.Import,
    )
}
