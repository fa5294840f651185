"""Runs inside each rank: measures what it holds, and brings about the fault that a test asks for."""

import gc
import json
import os
import signal
import time
import weakref
from datetime import timedelta

import torch
from transformers import Trainer

from made_training.neural.launch import distributed
from made_training.neural.train import batch_sizes, fitting
from made_training.neural.train.trainer import MadeTrainer
from tests.training.neural.ranks.launcher import FAULTY_STEP


def _storages(tensors):
    """The distinct storages of this rank's own parts of the tensors."""
    found = {}
    for tensor in tensors:
        if tensor is not None:
            storage = getattr(tensor, "_local_tensor", tensor).untyped_storage()
            found[storage._cdata] = storage
    return list(found.values())


def _size(tensors):
    return sum(storage.nbytes() for storage in _storages(tensors))


def held_tensors(trainer):
    """The weights, gradients and optimizer state that this rank holds between two batches."""
    if trainer.is_deepspeed_enabled:
        zero = trainer.deepspeed.optimizer
        shards = [parameter.ds_tensor for parameter in trainer.model.parameters()]
        moments = [value for state in zero.optimizer.state.values() for value in state.values()]
        return {
            "weights": [*shards, *zero.fp32_partitioned_groups_flat],
            "gradients": [zero.grad_partitions_flat_buffer],
            "optimizer": list(filter(torch.is_tensor, moments)),
        }
    parameters = [parameter for group in trainer.optimizer.param_groups for parameter in group["params"]]
    gradients = [parameter.grad for parameter in parameters]
    weights = list(trainer.model.parameters())
    for module in trainer.model.modules():
        if quantization := getattr(module, "quant_state", None):
            weights.append(quantization.absmax)
        if hasattr(module, "_get_fsdp_state") and (group := module._get_fsdp_state()._fsdp_param_group):
            for parameter in group.fsdp_params:
                gradients.append(parameter.unsharded_accumulated_grad)
                gradients.append(getattr(getattr(parameter, "_unsharded_param", None), "grad", None))
    moments = [value for state in trainer.optimizer.state.values() for value in state.values() if value.ndim]
    return {"weights": weights, "gradients": gradients, "optimizer": moments}


def install(folder, fault):
    """Writes this rank's measurements to `folder`. A `fault` strikes the last rank only."""
    rank = int(os.environ["RANK"])
    if rank != int(os.environ["WORLD_SIZE"]) - 1 and fault != "slow disk":
        fault = None
    report = {"bytes": {}}
    held = []
    plan_training = batch_sizes.plan_training
    train = Trainer.train
    training_step = Trainer.training_step
    save = Trainer._save
    release_memory = MadeTrainer.release_memory
    predict_run = fitting.predict_run

    def write():
        (folder / f"rank-{rank}.json").write_text(json.dumps(report))

    def probed_plan(*arguments, **options):
        plan = plan_training(*arguments, **options)
        report["planned_bytes"] = {kind: getattr(plan.gpu, kind) for kind in ("weights", "gradients", "optimizer")}
        return plan

    def probed_train(trainer, **options):
        frozen = [parameter for parameter in trainer.model.parameters() if not parameter.requires_grad]
        report["loaded_dtype"] = str(next(iter(frozen or trainer.model.parameters())).dtype)
        return train(trainer, **options)

    def probed_step(trainer, model, inputs, num_items_in_batch=None):
        step = trainer.state.global_step + 1
        report.setdefault("first_step", step)
        if step == FAULTY_STEP:
            strike(trainer, fault)
        loss = training_step(trainer, model, inputs, num_items_in_batch)
        tensors = held_tensors(trainer)
        for kind, some in tensors.items():
            report["bytes"][kind] = max(report["bytes"].get(kind, 0), _size(some))
        held[:] = [weakref.ref(storage) for some in tensors.values() for storage in _storages(some)]
        trained = [parameter for group in trainer.optimizer.param_groups for parameter in group["params"]]
        if trainer.is_deepspeed_enabled:
            trained = trainer.deepspeed.optimizer.fp32_partitioned_groups_flat
        report["trained_dtypes"] = sorted({str(parameter.dtype) for parameter in trained})
        report["fused"] = all(group["fused"] for group in trainer.optimizer.param_groups)
        report["compiled_graphs"] = torch._dynamo.utils.counters["stats"]["unique_graphs"]
        report["buffers"] = [value for buffer in trainer.model.buffers() for value in buffer.tolist()]
        report["last_step"] = step
        write()
        return loss

    def slow_save(trainer, *arguments, **options):
        torch.distributed.distributed_c10d._set_pg_timeout(timedelta(seconds=1))
        if rank == 0:
            time.sleep(2)
        save(trainer, *arguments, **options)

    def release_after_slow_save(trainer):
        torch.distributed.distributed_c10d._set_pg_timeout(timedelta(minutes=30))
        release_memory(trainer)

    def probed_predict(*arguments, **options):
        gc.collect()
        report["bytes_left_at_prediction"] = sum(ref().nbytes() for ref in held if ref() is not None)
        write()
        return predict_run(*arguments, **options)

    batch_sizes.plan_training = probed_plan
    Trainer.train = probed_train
    Trainer.training_step = probed_step
    fitting.predict_run = probed_predict
    if fault == "slow disk":
        Trainer._save = slow_save
        MadeTrainer.release_memory = release_after_slow_save
    if fault == "own disk":
        distributed.FILE_PATIENCE = 0
        (folder / "elsewhere").mkdir()
        os.chdir(folder / "elsewhere")


def strike(trainer, fault):
    def faulty_loss(*arguments, **options):
        loss = type(trainer).compute_loss(trainer, *arguments, **options)
        if fault == "loss":
            return loss + torch.inf  # whose gradients are finite
        loss.register_hook(lambda gradient: gradient * torch.nan)
        return loss

    if fault == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    if fault in ("loss", "gradient"):
        trainer.compute_loss = faulty_loss
