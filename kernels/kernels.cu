// The one module that the backend loads.

#include "beam.cu"
#include "choose.cu"
#include "columns.cu"
#include "gru.cu"
#include "linear.cu"
#include "project.cu"
#include "relu.cu"
#include "reparameterize.cu"
#include "sample_top.cu"
#include "sum_rows.cu"
