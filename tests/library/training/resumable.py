"""A small run with everything that makes resuming hard. As a script, it finishes a checkpoint."""

import sys

import numpy as np

import tinytorch as torch
from tinytorch import nn
from tinytorch.core.training import CosineSchedule, Trainer
from tinytorch.data.loader import DataLoader, RandomHorizontalFlip, TensorDataset


def new_trainer(seed, hidden=5, kind=torch.optim.Adam):
    torch.manual_seed(seed)
    model = nn.Sequential(
        nn.Flatten(), nn.Linear(4, hidden), nn.ReLU(), nn.Dropout(0.3), nn.Linear(hidden, 3)
    )
    schedule = CosineSchedule(0.1, 0.01, total_epochs=3)
    return Trainer(model, kind(model.parameters()), nn.CrossEntropyLoss(), schedule, 1.0)


def new_loader(batch_size=3):
    images = np.sin(np.arange(44, dtype=np.float32)).reshape(11, 2, 2)
    dataset = TensorDataset(images, np.arange(11) % 3)
    return DataLoader(dataset, batch_size, shuffle=True, transform=RandomHorizontalFlip())


if __name__ == "__main__":
    trainer = new_trainer(seed=99)
    trainer.load_checkpoint(sys.argv[1])
    trainer.fit(new_loader(), epochs=3, max_steps=int(sys.argv[2]), checkpoint=sys.argv[1])
