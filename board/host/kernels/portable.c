/* The fp32 kernels for any CPU. */
#include "board/host/kernels/work.h"

#include "board/host/kernels/portable.h"

#include "board/host/kernels/generic/run.h"

void takt_work_run_portable(const takt_work *work)
{
    run_kernel(work);
}
