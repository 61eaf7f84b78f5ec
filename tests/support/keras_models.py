"""Keras 3 models with random weights and statistics, exported as SavedModels."""

from tests.support.judge import np, tf

keras = tf.keras
layers = keras.layers


def cnn():
    return keras.Sequential([
        keras.Input((16, 16, 3), name="image"),
        layers.Conv2D(8, 3), layers.BatchNormalization(), layers.ReLU(),
        layers.DepthwiseConv2D(3, padding="same"), layers.BatchNormalization(), layers.MaxPool2D(),
        layers.Dropout(0.5), layers.GlobalAveragePooling2D(),
        layers.Dense(6), layers.BatchNormalization(), layers.Dense(4, activation="softmax"),
    ])  # fmt: skip


def mobilenet():
    return keras.applications.MobileNetV2((96, 96, 3), alpha=0.35, weights=None)


def lstm():
    return keras.Sequential([keras.Input((5, 3)), layers.LSTM(4, dropout=0.2), layers.Dense(2)])


def embedding():
    stack = layers.Embedding(10, 4), layers.GlobalAveragePooling1D(), layers.Dense(2)
    return keras.Sequential([keras.Input((5,), dtype="int32"), *stack])


def export(make, folder):
    """Returns an input, and what Keras gives for it."""
    keras.utils.set_random_seed(0)
    model, generator = make(), np.random.default_rng(0)
    for weight in model.weights:
        if "variance" in weight.path or "gamma" in weight.path:
            weight.assign(generator.uniform(0.5, 1.5, weight.shape))
        elif len(weight.shape) == 1:
            weight.assign(generator.normal(0, 0.3, weight.shape))
    model.export(str(folder), verbose=False)
    [source] = model.inputs
    sample = generator.uniform(0, 9 if "int" in source.dtype else 1, (1, *source.shape[1:]))
    sample = sample.astype(source.dtype)
    return sample, model(sample).numpy()
