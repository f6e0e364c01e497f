"""Four programs as a PyTorch user writes them, each trained in float32 under both libraries."""

import math

import numpy as np
import pytest

from tests.parity.compare import compare, normal

STEPS, BATCH = 12, 8
LABELS = np.arange(4 * BATCH) % 3
PICTURES = np.tanh(normal(3, 1, 8, 8)[LABELS] + 0.3 * normal(len(LABELS), 1, 8, 8)).astype("f4")


def with_fixed_weights(lib, model):
    """The libraries draw different numbers, so each parameter is replaced. Gains stay near 1."""
    with lib.no_grad():
        for seed, parameter in enumerate(model.parameters()):
            shape = tuple(parameter.shape)
            values = normal(*shape, dtype="float32", seed=seed) / math.prod(shape[1:]) ** 0.5
            if parameter.dim() > 1:
                parameter.copy_(lib.from_numpy(0.5 * values))
            else:
                parameter.copy_(lib.from_numpy(0.05 * values) + float(parameter.mean() > 0.9))
    return model.to(lib.device("cpu"))


def batches(lib, *tensors):
    loader = lib.utils.data.DataLoader(lib.utils.data.TensorDataset(*tensors), batch_size=BATCH)
    for _ in range(STEPS // len(loader)):
        yield from loader


def residual_cnn(lib):
    nn, F = lib.nn, lib.nn.functional

    class Block(nn.Module):
        def __init__(self, inputs, outputs, stride=1):
            super().__init__()
            self.conv1 = nn.Conv2d(
                inputs, outputs, kernel_size=3, stride=stride, padding=1, bias=False
            )
            self.bn1 = nn.BatchNorm2d(outputs)
            self.relu = nn.ReLU(inplace=True)
            self.conv2 = nn.Conv2d(outputs, outputs, 3, padding="same", bias=False)
            self.bn2 = nn.BatchNorm2d(outputs)
            self.shortcut = nn.Sequential()
            if stride != 1 or inputs != outputs:
                self.shortcut = nn.Sequential(
                    nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)
                )

        def forward(self, x):
            identity = self.shortcut(x)
            out = self.relu(self.bn1(self.conv1(x)))
            out = self.bn2(self.conv2(out))
            out += identity
            return self.relu(out)

    class Network(nn.Module):
        def __init__(self):
            super().__init__()
            self.stem = nn.Conv2d(1, 4, 3, padding=1)
            self.blocks = nn.Sequential(Block(4, 4), Block(4, 6, stride=2))
            self.pool = nn.AdaptiveAvgPool2d((1, 1))
            self.fc = nn.Linear(6, 3)

        def forward(self, x):
            x = F.max_pool2d(F.relu(self.stem(x), inplace=True), 3, stride=2, padding=1)
            x = self.pool(self.blocks(x))
            return self.fc(x.view(x.size(0), -1))

    return Network()


def test_a_residual_cnn():
    def train(lib, pictures, labels):
        model, criterion = with_fixed_weights(lib, residual_cnn(lib)), lib.nn.CrossEntropyLoss()
        optimizer = lib.optim.SGD(model.parameters(), lr=0.05, momentum=0.9, weight_decay=5e-4)
        losses, checks = [], []
        for inputs, targets in batches(lib, pictures, labels):
            model.train()
            optimizer.zero_grad()
            loss = criterion(model(inputs), targets)
            loss.backward()
            optimizer.step()
            losses.append(loss.detach())
            model.eval()
            with lib.no_grad():
                outputs = model(pictures)
                _, predicted = lib.max(outputs, 1)
                checks.append((outputs, predicted.eq(labels).sum().item()))
        assert len(losses) == STEPS and losses[-1] < losses[0] / 2
        return losses, checks, dict(model.state_dict())

    compare(train, PICTURES, LABELS)


def autoencoder(lib):
    nn = lib.nn

    class VAE(nn.Module):
        def __init__(self):
            super().__init__()
            self.encoder = nn.Sequential(
                nn.Conv2d(1, 4, 4, stride=2, padding=1),
                nn.ReLU(True),
                nn.Conv2d(4, 8, 3, stride=2, padding=1),
                nn.ReLU(True),
                nn.Flatten(),
                nn.Linear(32, 6),
            )
            self.project = nn.Linear(3, 32)
            self.decoder = nn.Sequential(
                nn.ConvTranspose2d(8, 4, 3, stride=2, padding=1, output_padding=1),
                nn.ReLU(True),
                nn.ConvTranspose2d(4, 1, 4, stride=2, padding=1),
                nn.Sigmoid(),
            )

        def forward(self, x, noise):
            mu, logvar = self.encoder(x).chunk(2, dim=1)
            z = mu + noise * lib.exp(0.5 * logvar)
            return self.decoder(self.project(z).view(-1, 8, 2, 2)), mu, logvar

    return VAE()


def test_a_convolutional_vae():
    def train(lib, pictures, noises):
        model, losses = with_fixed_weights(lib, autoencoder(lib)), []
        optimizer = lib.optim.Adam(model.parameters(), lr=0.02)
        for (x,), noise in zip(batches(lib, (pictures > 0).float()), noises):
            rebuilt, mu, logvar = model(x, noise)
            error = lib.nn.functional.binary_cross_entropy(rebuilt, x, reduction="sum")
            divergence = -0.5 * lib.sum(1 + logvar - mu.pow(2) - logvar.exp())
            loss = (error + divergence) / x.size(0)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.detach())
        assert len(losses) == STEPS and losses[-1] < losses[0] - 1
        return losses, dict(model.state_dict())

    compare(train, PICTURES, normal(STEPS, BATCH, 3, dtype="float32"))


def adversaries(lib):
    nn = lib.nn
    generator = nn.Sequential(
        nn.ConvTranspose2d(5, 16, 4, 1, 0, bias=False),
        nn.BatchNorm2d(16),
        nn.ReLU(True),
        nn.ConvTranspose2d(16, 1, 4, 2, 1, bias=False),
        nn.Tanh(),
    )
    discriminator = nn.Sequential(
        nn.Conv2d(1, 16, 4, 2, 1, bias=False),
        nn.LeakyReLU(0.2, inplace=True),
        nn.Conv2d(16, 16, 4, 2, 1, bias=False),
        nn.BatchNorm2d(16),
        nn.LeakyReLU(0.2, inplace=True),
        nn.Conv2d(16, 1, 2, 1, 0, bias=False),
        nn.Sigmoid(),
    )
    return generator, discriminator


def test_a_gan():
    def train(lib, pictures, noises):
        generator, discriminator = (with_fixed_weights(lib, each) for each in adversaries(lib))
        forging = lib.optim.Adam(generator.parameters(), lr=2e-3, betas=(0.5, 0.999))
        judging = lib.optim.Adam(discriminator.parameters(), lr=2e-3, betas=(0.5, 0.999))
        criterion, losses = lib.nn.BCELoss(), []
        for (real,), noise in zip(batches(lib, pictures), noises):
            discriminator.zero_grad()
            label = lib.full((real.size(0),), 1.0, dtype=lib.float, device=real.device)
            on_real = criterion(discriminator(real).view(-1), label)
            on_real.backward()
            fake = generator(noise)
            label.fill_(0.0)
            on_fake = criterion(discriminator(fake.detach()).view(-1), label)
            on_fake.backward()
            judging.step()

            generator.zero_grad()
            label.fill_(1.0)
            fooling = criterion(discriminator(fake).view(-1), label)
            fooling.backward()
            forging.step()
            losses.append(lib.stack([on_real, on_fake, fooling]).detach())
        assert len(losses) == STEPS
        with lib.no_grad():
            samples = generator.eval()(noises[0]).detach().cpu().numpy()
        return losses, samples, dict(generator.state_dict()), dict(discriminator.state_dict())

    compare(train, PICTURES, normal(STEPS, BATCH, 5, 1, 1, dtype="float32"))


@pytest.mark.parametrize("through_data", [False, True])
def test_a_gans_usual_initialisation(through_data):
    def initialise(lib):
        def weights_init(m):
            kind = m.__class__.__name__
            if kind.find("Conv") != -1:
                lib.nn.init.normal_(m.weight.data if through_data else m.weight, 0.0, 0.02)
            elif kind.find("BatchNorm") != -1:
                lib.nn.init.normal_(m.weight.data if through_data else m.weight, 1.0, 0.02)
                lib.nn.init.constant_(m.bias.data if through_data else m.bias, 0)

        lib.manual_seed(0)
        model = with_fixed_weights(lib, lib.nn.ModuleList(adversaries(lib))).apply(weights_init)
        filters = lib.cat([p.flatten() for p in model.parameters() if p.dim() == 4]).detach()
        norms = [m for m in model.modules() if isinstance(m, lib.nn.BatchNorm2d)]
        gains = lib.cat([m.weight for m in norms]).detach()
        assert (filters.mean().item(), filters.std().item()) == pytest.approx((0, 0.02), abs=1e-3)
        assert (gains.mean().item(), gains.std().item()) == pytest.approx((1, 0.02), abs=0.01)
        return [m.bias for m in norms], [(p.requires_grad, p.is_leaf) for p in model.parameters()]

    compare(initialise)


def gpt(lib, fused, vocab_size=13, width=16, heads=2, context=6):
    nn, F = lib.nn, lib.nn.functional

    class Attention(nn.Module):
        def __init__(self):
            super().__init__()
            # A key's bias has no gradient but rounding error, which Adam would make into steps.
            self.qkv = nn.Linear(width, 3 * width, bias=False)
            self.proj = nn.Linear(width, width)
            mask = lib.tril(lib.ones(context, context)).view(1, 1, context, context)
            self.register_buffer("mask", mask)

        def forward(self, x):
            B, T, C = x.shape
            q, k, v = self.qkv(x).reshape(B, T, 3, heads, C // heads).permute(2, 0, 3, 1, 4)
            if fused:
                y = F.scaled_dot_product_attention(q, k, v, attn_mask=None, is_causal=True)
            else:
                scores = q @ k.transpose(-2, -1) / math.sqrt(k.size(-1))
                scores = scores.masked_fill(self.mask[:, :, :T, :T] == 0, float("-inf"))
                y = F.softmax(scores, dim=-1) @ v
            return self.proj(y.transpose(1, 2).contiguous().view(B, T, C))

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.ln1, self.attention, self.ln2 = (
                nn.LayerNorm(width),
                Attention(),
                nn.LayerNorm(width),
            )
            self.mlp = nn.Sequential(
                nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width), nn.Dropout(0.0)
            )

        def forward(self, x):
            x = x + self.attention(self.ln1(x))
            return x + self.mlp(self.ln2(x))

    class GPT(nn.Module):
        def __init__(self):
            super().__init__()
            self.tokens = nn.Embedding(vocab_size, width)
            self.positions = nn.Embedding(context, width)
            self.blocks = nn.Sequential(*[Block() for _ in range(2)])
            self.norm = nn.LayerNorm(width)
            self.head = nn.Linear(width, vocab_size, bias=False)
            self.tokens.weight = self.head.weight

        def forward(self, idx, targets=None):
            places = lib.arange(idx.size(1), dtype=lib.long, device=idx.device)
            x = self.norm(self.blocks(self.tokens(idx) + self.positions(places)))
            if targets is None:
                return self.head(x[:, [-1], :]), None
            logits = self.head(x)
            return logits, F.cross_entropy(logits.view(-1, logits.size(-1)), targets.view(-1))

        @lib.no_grad()
        def generate(self, idx, darts, temperature=0.8, top_k=4):
            for dart in darts:
                logits, _ = self(idx[:, -context:])
                logits = logits[:, -1, :] / temperature
                best, _ = lib.topk(logits, min(top_k, logits.size(-1)))
                logits[logits < best[:, [-1]]] = -float("inf")
                # In place of multinomial, whose draws differ between the libraries.
                chosen = (F.softmax(logits, dim=-1).cumsum(-1) < dart).sum(-1, keepdim=True)
                idx = lib.cat((idx, chosen), dim=1)
            return idx

    return GPT()


@pytest.mark.parametrize("fused", [False, True])
def test_a_gpt(fused):
    def train(lib, text, starts, darts):
        model, losses = with_fixed_weights(lib, gpt(lib, fused)), []
        groups = [
            {"params": [p for p in model.parameters() if p.dim() >= 2], "weight_decay": 0.1},
            {"params": [p for p in model.parameters() if p.dim() < 2], "weight_decay": 0.0},
        ]
        optimizer = lib.optim.AdamW(groups, lr=0.01, betas=(0.9, 0.95))
        for step, batch in enumerate(starts):
            for group in optimizer.param_groups:
                group["lr"] = 0.01 * min(1, (step + 1) / 3)
            x = lib.stack([text[i : i + 6] for i in batch])
            y = lib.stack([text[i + 1 : i + 7] for i in batch])
            _, loss = model(x, y)
            optimizer.zero_grad(set_to_none=True)
            loss.backward()
            lib.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            losses.append(loss.detach())
        assert losses[-1] < losses[0] - 1
        assert model.head.weight is model.tokens.weight
        written = model.eval().generate(text[None, :2].repeat(3, 1), darts)
        return losses, written.tolist(), dict(model.state_dict())

    rng = np.random.default_rng(0)
    starts, darts = rng.integers(50, size=(STEPS, BATCH)), rng.random((10, 3, 1), "float32")
    compare(train, np.arange(60) * 5 % 13, starts, darts)
