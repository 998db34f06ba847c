"""Every flag of megatron-core 0.19 and Megatron-DeepSpeed, and some of earlier releases.

Each is used, not modelled, or harmless. A name ends in ``=`` if it takes a value, and in ``=*`` if
it takes several. Underscores are written as hyphens.
"""

import math

_MOST_VALUES: dict[str, float] = {}


def _flags(text: str) -> frozenset[str]:
    found = [word.partition("=") for word in text.split()]
    _MOST_VALUES.update({name: math.inf if more else len(sign) for name, sign, more in found})
    return frozenset(name for name, _, _ in found)


def most_values(flag: str) -> float:
    return _MOST_VALUES.get(flag, math.inf)


USED = _flags("""
    account-for-embedding-in-pipeline-split account-for-loss-in-pipeline-split
    accumulate-allreduce-grads-in-fp32 attention-output-gate bf16 checkpoint-activations
    context-parallel-size= data-parallel-sharding-strategy= decoder-first-pipeline-num-layers=
    decoder-last-pipeline-num-layers= disable-bias-linear disable-pad-vocab-size
    ds-sequence-parallel-size= dsa-indexer-head-dim= dsa-indexer-n-heads=
    dsa-indexer-skip-topk-offset= dsa-indexer-topk= dsa-indexer-topk-freq=
    enable-expert-tensor-parallelism experimental-attention-variant= expert-interval=
    expert-model-parallel-size= expert-tensor-parallel-size= ffn-hidden-size= fp16 fp8-param-gather
    global-batch-size= grad-reduce-in-bf16 group-query-attention hidden-size= hybrid-layer-pattern=
    hybrid-override-pattern= kv-channels= kv-lora-rank= linear-attention-freq=
    linear-conv-kernel-dim= linear-key-head-dim= linear-num-key-heads= linear-num-value-heads=
    linear-value-head-dim= make-vocab-size-divisible-by= mamba-head-dim= mamba-num-groups=
    mamba-num-heads= mamba-state-dim= max-position-embeddings= micro-batch-size= mlp-type=
    moe-expert-parallel-size= moe-ffn-hidden-size= moe-latent-size= moe-layer-freq=
    moe-router-topk= moe-shared-expert-intermediate-size= moe-token-dispatcher-type=
    multi-latent-attention no-pad-vocab-size no-position-embedding num-attention-heads=
    num-distributed-optimizer-instances= num-experts= num-key-value-heads= num-layers=
    num-layers-per-virtual-pipeline-stage= num-query-groups= num-virtual-stages-per-pipeline-rank=
    overlap-grad-reduce padded-vocab-size= pipeline-model-parallel-layout=
    pipeline-model-parallel-size= position-embedding-type= q-lora-rank= qk-head-dim=
    qk-pos-emb-head-dim= quick-geglu recompute-activations recompute-granularity= recompute-method=
    recompute-num-layers= seq-length= sequence-parallel swiglu tensor-model-parallel-size=
    tokenizer-type= topk= untie-embeddings-and-output-weights use-custom-fsdp
    use-distributed-optimizer use-megatron-fsdp use-rotary-position-embeddings use-torch-fsdp2
    use-tp-pp-dp-mapping v-head-dim= vocab-size= window-attn-skip-freq= window-size= zero-stage=
    linear-attention-type= deepspeed
""")

NOT_MODELLED = {
    "multi-token prediction layers are left out": _flags("""
        mtp-hybrid-override-pattern= mtp-num-layers= mtp-standalone
    """),
    "context parallelism is modelled as ring attention": _flags("""
        cp-comm-type=* ds-sequence-parallel-fpdt ds-sequence-parallel-size=
        force-ds-sequence-parallel hierarchical-context-parallel-sizes=* hybrid-context-parallel
        max-seqlen-per-dp-cp-rank=
    """),
    "each token is modelled as sent to each of its experts, all equally busy": _flags("""
        moe-enable-deepep moe-expert-capacity-factor= moe-expert-rank-capacity-factor=
        moe-extended-tp moe-flex-dispatcher-backend= moe-pad-expert-input-to-capacity
        moe-router-force-biased= moe-router-group-topk= moe-router-num-groups=
        moe-router-topk-limited-devices= moe-token-dispatcher-type= moe-token-dropping
        moe-train-capacity-factor=
    """),
    "only whole layers are modelled as recomputed": _flags("""
        activations-checkpoint-method= activations-checkpoint-num-layers=
        distribute-checkpointed-activations distribute-saved-activations moe-layer-recompute
        partition-activations recompute-modules=*
    """),
    "the batch is modelled at its full size and length": _flags("""
        batch-size= data-efficiency-curriculum-learning decrease-batch-size-if-needed
        rampup-batch-size=* random-ltd step-batch-size-schedule=
    """),
    "the optimiser is modelled as Adam, with 32-bit state": _flags("""
        exp-avg-dtype= exp-avg-sq-dtype= main-params-dtype= megatron-fsdp-main-params-dtype=
        optimizer= use-precision-aware-optimizer
    """),
    "what is offloaded is modelled as staying on the GPU": _flags("""
        checkpoint-in-cpu cpu-offloading-num-layers= cpu-optimizer
        ds-sequence-parallel-fpdt-offloading fine-grained-activation-offloading moe-paged-stash
        optimizer-cpu-offload remote-device=
    """),
    "this changes the bytes that are sent, and is not modelled": _flags("""
        ddp-param-name-patterns-for-fp32-local-accumulation=*
        ddp-reduce-scatter-with-fp32-accumulation distributed-backend= enable-full-sharding-in-hsdp
        expert-tensor-parallel-num-weight-shards= fp32-residual-connection fp4-param-gather
        freeze-all-layers main-grads-dtype= megatron-fsdp-grad-comm-dtype=
        megatron-fsdp-main-grads-dtype= model-parallel-size= outer-dp-sharding-strategy=
        pipeline-model-parallel-comm-backend= replication sharp-enabled-group=
        tensor-parallel-num-weight-shards= torch-fsdp2-no-reshard-after-forward use-sharp
    """),
    "the schedule is modelled as plain or interleaved 1F1B": _flags("""
        defer-embedding-wgrad-compute enable-zbh1-pipeline
        microbatch-group-size-per-virtual-pipeline-stage= overlap-moe-expert-parallel-comm
        standalone-embedding-stage
    """),
    "compute is modelled by training.gpu_tflops alone": _flags("""
        fp4-format= fp8-e4m3 fp8-format= fp8-hybrid
    """),
    "this is another kind of model or of training than is modelled": _flags("""
        biencoder-projection-dim= decoder-num-layers= decoder-seq-length= ds-inference
        encoder-num-layers= encoder-pipeline-model-parallel-size= encoder-seq-length=
        encoder-tensor-model-parallel-size= hybrid-attention-ratio= hybrid-mlp-ratio=
        ict-head-size= inference is-hybrid-model kd mos num-experts-switch= perform-rl-step
        pipeline-model-parallel-split-rank= retro-add-retriever skip-train vision-backbone-type=
        vision-pretraining
    """),
    "the settings that it points to are not read": _flags("""
        heterogeneous-layers-config-encoded-json= heterogeneous-layers-config-path=
        nccl-communicator-config-path= spec=* use-checkpoint-args use-mp-args-from-checkpoint-args
        yaml-cfg=
    """),
}
"""By what aidc does instead, which a note says."""

MODELLED = {
    "mtp-num-layers": {"0"},
    "cp-comm-type": {"p2p"},
    "ds-sequence-parallel-size": {"1"},
    "moe-token-dispatcher-type": {"allgather", "alltoall"},
    "recompute-modules": {"core_attn", "layernorm", "moe_act"},
    "optimizer": {"adam"},
    "main-grads-dtype": {"fp32"},
    "main-params-dtype": {"fp32"},
    "exp-avg-dtype": {"fp32"},
    "exp-avg-sq-dtype": {"fp32"},
    "outer-dp-sharding-strategy": {"no_shard"},
    "distributed-backend": {"nccl"},
    "pipeline-model-parallel-comm-backend": {"nccl"},
    "cpu-offloading-num-layers": {"0"},
    "remote-device": {"none"},
}
"""The values with which such a flag needs no note."""

DEEPSPEED = _flags("""
    deepspeed deepspeed-config= zero-stage= topk= expert-interval= mlp-type= num-key-value-heads=
    moe-expert-parallel-size= enable-expert-tensor-parallelism ds-sequence-parallel-size=
""")
"""Any of these says that the arguments are Megatron-DeepSpeed's, whose defaults differ."""

LAUNCHER = _flags("""
    nnodes= nproc-per-node= node-rank= master-addr= master-port= rdzv-backend= rdzv-endpoint=
    rdzv-id= rdzv-conf= standalone max-restarts= monitor-interval= tee= redirects= log-dir= role=
    local-addr= use-env hostfile= num-nodes= num-gpus=
""")
"""Those of torchrun and deepspeed. The job's hosts say what these do."""

HARMLESS = _flags("""
    activation-func-clamp-value= activation-offload-fraction= adam-beta1= adam-beta2= adam-eps=
    add-position-embedding add-qkv-bias adlr-autoresume adlr-autoresume-interval=
    allow-ambiguous-pad-tokens app-tag-run-name= app-tag-run-version= apply-layernorm-1p
    apply-query-key-layer-scaling apply-residual-connection-post-layernorm apply-wd-to-qk-layernorm
    async-ckpt-cpu-priority= async-ckpt-io-priority= async-ckpt-use-cpu-shm async-save
    async-strategy= async-tensor-model-parallel-allreduce attention-backend= attention-dropout=
    attention-softmax-in-fp32 auto-detect-ckpt-format batch-invariant-mode bert-embedder-type=
    bert-load= bert-no-binary-head biencoder-shared-query-context-model block-data-path=
    cache-mla-latents calc-ft-timeouts calculate-per-token-loss chat-template=
    check-for-large-grads check-for-spiky-loss check-weight-hash-across-dp-replicas-interval=
    ckpt-assume-constant-structure ckpt-convert-format= ckpt-convert-save=
    ckpt-convert-update-legacy-dist-opt-format ckpt-format= ckpt-fully-parallel-load
    ckpt-fully-parallel-load-exchange-algo= ckpt-fully-parallel-load-process-group=
    ckpt-fully-parallel-save ckpt-fully-parallel-save-process-group= ckpt-step= classes-fraction=
    clip-grad= config-logger-dir= cpu-offloading-retain-pinned-cpu-buffers create-all-gather-group
    cross-entropy-fusion-impl= cross-entropy-loss-fusion cuda-graph-impl= cuda-graph-modules=*
    cuda-graph-scope=* cuda-graph-warmup-steps= data-args-path= data-cache-path=
    data-parallel-random-init data-path=* data-per-class-fraction= dataloader-defer-npy-index-mmap
    dataloader-fast-cache-load dataloader-inter-document-masking dataloader-type=
    ddp-average-in-collective ddp-bucket-size= ddp-num-buckets= ddp-pad-buckets-for-high-nccl-busbw
    decode-only-cuda-graphs decoupled-lr= decoupled-min-lr= deepscale deepscale-config=
    deepspeed-mpi delay-grad-reduce delay-offload-until-cuda-graph delay-param-gather
    delay-wgrad-compute delta-offload-bytes-across-pp-ranks= deterministic-mode
    dino-bottleneck-size= dino-freeze-last-layer= dino-head-hidden-size= dino-local-crops-number=
    dino-local-img-size= dino-norm-last-layer dino-teacher-temp= dino-warmup-teacher-temp=
    dino-warmup-teacher-temp-epochs= disable-align-grad-reduce
    disable-bf16-reduced-precision-matmul disable-ckpt-load-validate-sharding-integrity
    disable-clone-scatter-output-in-embedding disable-dsa-indexer-rotate-activation
    disable-dsa-indexer-scoring-relu disable-flight-recorder-dump-on-timeout
    disable-flight-recorder-extra-dump-on-exec disable-flight-recorder-include-only-active
    disable-fp8-wgrad disable-gloo-process-groups disable-jit-fuser
    disable-log-loss-scale-to-tensorboard disable-mamba-mem-eff-path disable-manual-gc-eval
    disable-msc disable-straggler-on-startup disable-stream-ckpt-dequant
    disable-strict-fsdp-dtensor-load disable-symmetric-registration
    disable-tokenizer-sentencepiece-ignore-extra-whitespaces disable-tp-comm-bulk-dgrad
    disable-tp-comm-bulk-wgrad disable-tp-comm-overlap-ag disable-tp-comm-overlap-rs
    disable-tp-comm-split-ag disable-tp-comm-split-rs
    disable-use-tokenizer-model-from-checkpoint-args dist-ckpt-format=
    dist-ckpt-optim-fully-reshardable dist-ckpt-save-pre-mcore-014 dist-ckpt-strictness=
    dist-ckpt-workers= distrib-optim-fully-reshardable-mem-efficient distributed-timeout-minutes=
    distributed-timeout-seconds-after-init= dsa-indexer-k-norm-epsilon= dsa-indexer-k-norm-fp32
    dsa-indexer-loss-coeff= dsa-indexer-rope-interleaved dsa-indexer-use-sparse-loss
    dsa-kernel-backend= dump-param-to-param-group-map= embedding-init-method-std= embedding-path=
    empty-unused-memory-level= enable-chunked-prefill enable-cuda-graph enable-experimental
    enable-ft-package enable-msc end-weight-decay= eod-mask-loss
    ep-overlap-early-attn-memory-release error-injection-rate= error-injection-type=
    eval-global-batch-size= eval-interval= eval-iters= eval-micro-batch-size= evidence-data-path=
    exit-duration-in-mins= exit-interval= exit-on-missing-checkpoint exit-signal=
    exit-signal-handler exit-signal-handler-for-dataloader exit-signal-handler-for-training
    export-te-mcore-model external-cuda-graph fake-process-group
    fault-injector-delay-start-iteration= fault-injector-fault-delay=
    fault-injector-fault-probabilities= fault-injector-fault-types= fault-injector-mtti-seconds=
    fault-injector-num-ranks= fault-injector-offset-seconds= fault-injector-ranks=
    fault-injector-seed= fim-data fim-eod-token= fim-fragment-rate= fim-middle-token=
    fim-no-prefix= fim-pad-token= fim-prefix-token= fim-rate= fim-split-sample= fim-spm-rate=
    fim-suffix-token= fine-grained-offloading-max-inflight-offloads= finetune
    first-last-layers-bf16 flash-attention-version= flash-decode flight-recorder-dump-path=
    flight-recorder-include-stack-trace flight-recorder-trace-buffer-size= fp16-lm-cross-entropy
    fp4-quantizer-factory= fp4-recipe= fp8-amax-compute-algo= fp8-amax-history-len= fp8-interval=
    fp8-margin= fp8-output-proj fp8-quantizer-factory= fp8-recipe=
    fsdp-db-use-persist-buf-on-alloc-fail fsdp-double-buffer fsdp-manual-registration
    ft-num-warmup-iters= full-validation fused-residual-rmsnorm glu-linear-offset=
    gpu-sniff-test-interval= grpo-clamp-eps-lower= grpo-clamp-eps-upper= grpo-entropy-term-weight=
    grpo-filter-groups-with-same-reward grpo-group-size= grpo-iterations= grpo-kl-beta=
    grpo-prompts-per-step= head-lr-mult= help hidden-dropout= high-priority-a2a-comm-stream
    high-priority-stream-groups=* hysteresis= ict-load= img-h= img-w= indexer-batch-size=
    indexer-log-interval= inference-batch-times-seqlen-threshold= inference-coordinator-port=
    inference-cuda-graph-all-prefills inference-cuda-graph-max-tokens= inference-cuda-graph-scope=
    inference-disable-ep-consensus inference-disable-triton-nvls-kernels inference-dynamic-batching
    inference-dynamic-batching-async-sched-mode= inference-dynamic-batching-block-size=
    inference-dynamic-batching-buffer-size-gb=
    inference-dynamic-batching-cuda-graph-mixed-prefill-count=
    inference-dynamic-batching-cuda-graph-sizing-distribution=
    inference-dynamic-batching-logprobs-mode= inference-dynamic-batching-mamba-memory-ratio=
    inference-dynamic-batching-max-requests= inference-dynamic-batching-max-tokens=
    inference-dynamic-batching-num-cuda-graphs= inference-dynamic-batching-paused-buffer-size-gb=
    inference-dynamic-batching-prefix-caching
    inference-dynamic-batching-prefix-caching-coordinator-policy=
    inference-dynamic-batching-prefix-caching-eviction-policy=
    inference-dynamic-batching-prefix-caching-mamba-gb=
    inference-dynamic-batching-prefix-caching-routing-alpha=
    inference-dynamic-batching-sampling-backend=
    inference-dynamic-batching-track-generated-token-events
    inference-dynamic-batching-track-paused-request-events
    inference-dynamic-batching-unified-memory-level= inference-fuse-tp-communication
    inference-grouped-gemm-backend= inference-logging-step-interval= inference-max-requests=
    inference-max-seq-length= inference-moe-disable-fused-quant-kernels
    inference-moe-token-dispatcher-type= inference-rng-tracker inference-shards=
    inference-text-gen-server-logging inference-use-synchronous-zmq-collectives
    inference-wandb-logging init-method-std= init-method-xavier-uniform init-model-with-meta-device
    initial-loss-scale= inprocess-active-world-size= inprocess-barrier-timeout=
    inprocess-completion-timeout= inprocess-empty-cuda-cache inprocess-granularity=
    inprocess-hard-timeout= inprocess-heartbeat-interval= inprocess-heartbeat-timeout=
    inprocess-last-call-wait= inprocess-max-iterations= inprocess-monitor-process-interval=
    inprocess-monitor-thread-interval= inprocess-progress-watchdog-interval= inprocess-restart
    inprocess-soft-timeout= inprocess-termination-grace-time= iter-per-epoch= iterations-to-skip=*
    keep-fp8-transpose-cache kitchen-attention-backend= kitchen-config-file= kitchen-recipe-number=
    langrl-env-config= lazy-mpu-init lion-beta1= lion-beta2= load= load-main-params-from-ckpt
    local-rank= log-device-memory-used log-energy log-interval= log-learning-rate-to-tensorboard
    log-max-attention-logit log-memory-interval= log-memory-to-tensorboard log-num-zeros-in-grad
    log-params-norm log-progress log-straggler log-throughput log-timers-to-tensorboard
    log-validation-ppl-to-tensorboard log-world-size-to-tensorboard logging-level=
    logits-load-decode-threads= logits-load-dir= logits-load-ignore-errors
    logits-load-kd-loss-alpha= logits-load-msc-prefetch-depth= logits-load-prefetch-factor=
    logits-save-dir= logits-save-dtype= logits-save-top-k= logits-save-top-p=
    logits-save-top-p-min-k= loss-scale= loss-scale-window= lr= lr-decay-iters= lr-decay-samples=
    lr-decay-style= lr-warmup-fraction= lr-warmup-init= lr-warmup-iters= lr-warmup-samples=
    lr-wsd-decay-iters= lr-wsd-decay-samples= lr-wsd-decay-style=
    mamba-inference-conv-states-dtype= mamba-inference-ssm-states-dtype=
    mamba-training-ssm-states-dtype= manual-gc manual-gc-interval= mask-factor= mask-prob=
    mask-type= max-tokens-to-oom= megatron-fsdp-enable-fine-grained-param-gather
    megatron-fsdp-max-pool-double-buffer memory-snapshot-path= merge-file=
    mid-level-dataset-surplus= min-loss-scale= min-lr= min-offloaded-tensor-size=
    mla-down-proj-fusion mlp-chunks-for-prefill= mlp-chunks-for-training= mock-data
    moe-apply-probs-on-input moe-aux-loss-coeff=* moe-deepep-num-sms= moe-enable-routing-replay
    moe-flex-dispatcher-num-sms= moe-grouped-gemm moe-hybridep-num-blocks-permute=
    moe-hybridep-num-blocks-unpermute= moe-hybridep-num-sms= moe-hybridep-num-sms-preprocessing=
    moe-hybridep-pad-uneven-dispatch-inputs moe-input-jitter-eps= moe-mlp-glu-interleave-size=
    moe-ncclep-static-shape moe-ncclep-zero-copy moe-pad-experts-for-cuda-graph-inference
    moe-paged-stash-buffer-size-factor-cpu= moe-paged-stash-buffer-size-factor-cuda=
    moe-paged-stash-page-size= moe-per-layer-logging moe-permute-fusion
    moe-permute-fusion-into-hybridep moe-router-bias-update-rate= moe-router-dtype=
    moe-router-enable-expert-bias moe-router-force-load-balancing moe-router-fusion
    moe-router-load-balancing-type=* moe-router-padding-for-fp8 moe-router-padding-for-quantization
    moe-router-pre-softmax moe-router-quantile-balancing-ema= moe-router-score-function=
    moe-router-topk-scaling-factor= moe-routing-trace-capture-hidden-states
    moe-routing-trace-capture-logits moe-routing-trace-dump-weights
    moe-routing-trace-max-training-iters= moe-routing-trace-path= moe-shared-expert-gate
    moe-shared-expert-glu-interleave-size= moe-shared-expert-overlap moe-single-grouped-bias
    moe-single-grouped-weight moe-token-drop-policy= moe-upcycling-granularity=
    moe-use-legacy-grouped-gemm moe-use-upcycling moe-z-loss-coeff= mrope-section=* mscale=
    mscale-all-dim= mtp-detach-heads mtp-loss-scaling-factor= mtp-use-repeated-layer
    multiple-validation-sets muon-coefficient-type= muon-extra-scale-factor= muon-fp32-matmul-prec=
    muon-momentum= muon-nesterov muon-no-split-qkv muon-num-ns-steps= muon-scalar-optimizer=
    muon-scale-mode= muon-tp-mode= mup-attn-scale-power= mup-base-head-dim= mup-base-hidden-size=
    mup-embedding-mult= mup-output-mult= mup-width-mult= nccl-all-reduce-for-prefill
    no-align-grad-reduce no-align-param-gather no-barrier-with-level-1-timing
    no-bias-dropout-fusion no-bias-gelu-fusion no-bias-swiglu-fusion
    no-check-for-nan-in-loss-and-grad no-ckpt-fully-parallel-save
    no-ckpt-load-validate-sharding-integrity no-clone-scatter-output-in-embedding
    no-create-attention-mask-in-dataloader no-data-sharding no-delay-grad-reduce
    no-dsa-indexer-rotate-activation no-dsa-indexer-scoring-relu no-flight-recorder-dump-on-timeout
    no-flight-recorder-extra-dump-on-exec no-flight-recorder-include-only-active no-fp8-wgrad
    no-gradient-accumulation-fusion no-gradient-reduce-div-fusion no-inference-disable-ep-consensus
    no-inference-dynamic-batching-prefix-caching no-inference-text-gen-server-logging
    no-inference-use-synchronous-zmq-collectives no-inference-wandb-logging no-initialization
    no-load-optim no-load-rng no-log-learning-rate-to-tensorboard no-log-loss-scale-to-tensorboard
    no-manual-gc-eval no-masked-softmax-fusion no-mmap-bin-files no-one-logger
    no-overlap-p2p-communication no-persist-layer-norm no-pin-cpu-grads no-pin-cpu-params
    no-rl-inference-logprobs-is-correction no-rl-offload-inference-model-weights-when-idle
    no-rl-partial-rollouts no-rl-persist-cuda-graphs no-rl-skip-bos-token
    no-rl-training-cuda-graphs no-rl-use-sequence-packing no-rl-verify-model-weights-swap
    no-rope-freq= no-rope-fusion no-save-optim no-save-rng no-stream-ckpt-dequant
    no-strict-fsdp-dtensor-load no-tokenizer-sentencepiece-ignore-extra-whitespaces
    no-tp-comm-bulk-dgrad no-tp-comm-bulk-wgrad no-tp-comm-overlap-ag no-tp-comm-overlap-rs
    no-tp-comm-split-ag no-tp-comm-split-rs no-use-layer-wise-param-layout
    no-use-tokenizer-model-from-checkpoint-args no-weight-decay-cond-type=
    no-yarn-correction-range-round-to-int non-persistent-ckpt-type= non-persistent-global-ckpt-dir=
    non-persistent-local-ckpt-algo= non-persistent-local-ckpt-dir= non-persistent-save-interval=
    norm-epsilon= normalization= null-tokenizer-eod-id= null-tokenizer-pad-id= num-channels=
    num-classes= num-dataset-builder-threads= num-layers-at-end-in-bf16=
    num-layers-at-start-in-bf16= num-speculative-tokens= num-workers= nvtx-ranges
    object-storage-cache-path= offload-modules=* one-logger-async one-logger-project=
    one-logger-run-name= onnx-safe= openai-gelu optimizer-cuda-graph optimizer-offload-fraction=
    output-bert-embeddings overlap-cpu-optimizer-d2h-h2d
    overlap-dispatch-backward-with-experts-wgrad overlap-p2p-communication-warmup-flush
    overlap-param-gather overlap-param-gather-with-optimizer-step override-ckpt-iteration=
    override-opt-param-scheduler patch-dim= per-dataset-sequences-path= per-split-data-args-path=
    persistent-save-interval= phase-transition-iterations= pretrained-checkpoint= profile
    profile-ranks=* profile-step-end= profile-step-start= pytorch-profiler-collect-callstack
    pytorch-profiler-collect-chakra pytorch-profiler-collect-shapes qk-clip qk-clip-alpha=
    qk-clip-threshold= qk-l2-norm qk-layernorm query-in-block-prob= record-memory-history
    record-shapes refit-method= relative-attention-max-distance= relative-attention-num-buckets=
    replication-factor= replication-jump= rerun-mode= reset-attention-mask reset-position-ids
    result-rejected-tracker-filename= retriever-report-topk-accuracies=* retriever-score-scaling
    reuse-grad-buf-for-mxfp8-param-ag rl-consumption-granularity= rl-default-temperature=
    rl-default-top-k= rl-default-top-p= rl-generation-lag= rl-importance-sampling-truncation-coef=
    rl-inference-expert-model-parallel-size= rl-inference-expert-tensor-model-parallel-size=
    rl-inference-logprobs-is-correction rl-inference-model-unified-memory-level=
    rl-inference-parsers=* rl-inference-pipeline-model-parallel-size=
    rl-inference-tensor-model-parallel-size= rl-kv-cache-management-mode=
    rl-offload-inference-model-weights-when-idle rl-offload-optimizer-during-inference
    rl-partial-rollouts rl-persist-cuda-graphs rl-profile rl-profile-dir= rl-prompts-per-eval=
    rl-sequence-packing-algo= rl-sequence-packing-max-sequences-per-bin= rl-skip-bos-token
    rl-submission-granularity= rl-training-cuda-graphs rl-use-sequence-packing
    rl-verify-model-weights-swap rope-scaling-factor= rope-type= rotary-base= rotary-interleaved
    rotary-percent= rotary-scaling-factor= rotary-seq-len-interpolation-factor=
    run-workload-inspector-server sample-rate= save= save-activations-interval=
    save-dgrads-interval= save-interval= save-params-interval= save-retain-interval=
    save-tokens-per-expert-interval= save-wgrads-interval= seed= sft sft-tokenizer-prompt-format=
    sgd-momentum= short-seq-prob= softmax-type= split= squared-relu start-eval-at-iter=
    start-weight-decay= straggler-ctrlr-port= straggler-minmax-count=
    suggested-communication-unit-size= swin-backbone-type= symmetric-ar-type=
    te-precision-config-file= te-rng-tracker tensorboard-dir= tensorboard-log-interval=
    tensorboard-queue-size= test-data-path=* test-mode tiktoken-num-special-tokens=
    tiktoken-pattern= timing-log-level= timing-log-option= titles-data-path=
    tokenizer-hf-no-include-special-tokens tokenizer-hf-no-use-fast tokenizer-metadata=
    tokenizer-model= tokenizer-sentencepiece-legacy tokenizer-special-tokens=*
    tp-comm-bootstrap-backend= tp-comm-overlap tp-comm-overlap-cfg= tp-comm-overlap-rs-dgrad
    train-data-path=* train-iters= train-samples= train-sync-interval= transformer-impl=
    trust-remote-code use-checkpoint-opt-param-scheduler use-contiguous-buffers-in-ddp
    use-cpu-initialization use-dist-ckpt use-flash-attn use-fused-weighted-squared-relu
    use-grouped-gemm-for-dense-mlp use-grouped-gemm-for-shared-expert use-kitchen
    use-kitchen-attention use-legacy-models use-legacy-static-engine use-mcore-models use-mup
    use-nccl-ub use-one-sent-docs use-persistent-ckpt-worker use-pytorch-profiler
    use-ring-exchange-p2p use-rope-scaling use-same-sampling-seed-across-dp-ranks
    use-te-activation-func use-torch-optimizer-for-cpu-offload use-transformer-engine-op-fuser
    valid-data-path=* validation-set-names=* verify-integrity vision-pretraining-type=
    vocab-extra-ids= vocab-file= wandb-entity= wandb-exp-name= wandb-project= wandb-save-dir=
    warmup= weight-decay= weight-decay-incr-style= wgrad-deferral-limit= yarn-beta-fast=
    yarn-beta-slow= yarn-correction-range-round-to-int yarn-original-max-position-embeddings=
""")
"""They change neither the bytes between GPUs nor the parameters, beyond norms and biases."""

HARMLESS_IN_DEEPSPEED = _flags("""
    DDP-impl= aml-data-download-path= checkpoint-num-layers= contigious-checkpointing
    cpu-torch-adam create-moe-param-group data-impl= deepspeed-activation-checkpointing
    disable-mem-efficient-ln disable-moe-token-dropping disable-moe-top2-2nd-expert-sampling
    ds-fused-adam ds-sequence-parallel-fpdt-chunk-size= embedding-weights-in-fp32
    enable-zbh1-exact-semantics hidden-size-teacher= kd-alpha-ce= kd-beta-ce= kd-temp=
    kill-switch-file= layernorm-epsilon= load-tag= load-teacher= log-batch-size-to-tensorboard
    log-optimizer-states-to-tensorboard lr-decay-tokens= lr-warmup-tokens=
    memory-centric-tiled-linear mmap-warmup moe-eval-capacity-factor= moe-loss-coeff=
    moe-min-capacity= no-async-tensor-model-parallel-allreduce no-contiguous-buffers-in-local-ddp
    no-load-lr-state no-log-learnig-rate-to-tensorboard no-pipeline-parallel
    no-query-key-layer-scaling no-scatter-gather-tensors-in-pipeline num-attention-heads-teacher=
    num-experts-teacher=* num-layers-teacher= overlap-p2p-communication profile-backward
    profile-steps= repeated-dataloader reset-iteration retriever-seq-length=
    retro-cyclic-train-iters= retro-encoder-attention-dropout= retro-encoder-hidden-dropout=
    retro-encoder-layers= retro-num-neighbors= retro-num-retrieved-chunks= retro-return-doc-ids
    retro-workdir= return-data-index rotary-position-embeddings-theta= scattered-embeddings
    split-transformers synchronize-each-layer tile-factor= train-data-exact-num-epochs=
    train-desc-path= train-doc-idx-path= train-idx-path= train-sample-idx-path=
    train-shuffle-idx-path= train-tokens= universal-checkpoint use-dataset-only=
    use-flash-attn-builder use-flash-attn-triton use-flash-attn-v1 use-flash-attn-v2 use-pin-memory
    use-tutel zero-allgather-bucket-size= zero-contigious-gradients zero-reduce-bucket-size=
    zero-reduce-scatter
""")

KNOWN = USED.union(DEEPSPEED, HARMLESS, HARMLESS_IN_DEEPSPEED, *NOT_MODELLED.values())

ONLY_IN_DEEPSPEED = DEEPSPEED.union(HARMLESS_IN_DEEPSPEED, ["checkpoint-activations"])
"""Megatron-LM refuses these, so a launch for it leaves them out."""
