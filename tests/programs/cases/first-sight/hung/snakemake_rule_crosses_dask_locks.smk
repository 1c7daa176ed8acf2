# In a rule's Dask graph, a read and a write take two file libraries' locks in opposite orders.
# Run: snakemake --cores 2 --snakefile $PROGRAM 2>&1 | tee workflow.log
# State: stuck
# Source: https://github.com/PyPSA/pypsa-eur/issues/2195
rule yearly_average:
    output:
        "average.nc",
    threads: 2
    run:
        import threading

        import dask

        storage_lock, format_lock = threading.Lock(), threading.Lock()
        both_began = threading.Barrier(2)

        def transfer(first, second):
            with first:
                both_began.wait()
                print("READY", flush=True)
                with second:  # FAULT
                    return 1

        read = dask.delayed(lambda: transfer(storage_lock, format_lock))()
        write = dask.delayed(lambda: transfer(format_lock, storage_lock))()
        dask.compute(read, write, num_workers=threads)
