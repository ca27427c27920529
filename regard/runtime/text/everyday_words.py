# ruff: noqa: RUF001
"""Tells the language of a greeting or a short question, which is too little for a detector."""

from collections.abc import Sequence

# Each of these tells its language alone, or before one more word: `Hola, Juan`.
_GREETINGS = {
    "es": "hola gracias adiós bienvenido bienvenida",
    "fr": "bonjour bonsoir merci salut désolé bienvenue",
    "de": "hallo danke bitte guten tschüss entschuldigung willkommen",
    "it": "buongiorno buonasera buonanotte grazie scusa arrivederci",
    "pt": "olá obrigado obrigada desculpe tchau parabéns",
    "nl": "goedemorgen goedemiddag goedenavond bedankt alsjeblieft welkom",
    "pl": "cześć dobranoc dziękuję proszę przepraszam",
    "sv": "hej hejdå välkommen förlåt",
    "tr": "merhaba günaydın teşekkürler nasılsın lütfen",
    "ro": "bună mulțumesc",
    "id": "selamat",
    "vi": "chào",
}
# It takes two of these. Articles are left out, since names have them: Los Angeles, Le Mans.
_OTHERS = {
    "es": "muchas buenos buenas días dias tardes noches cómo estás está estoy qué dónde cuánto "
    "cuesta por favor bien muy hasta luego mañana quiero necesito ayuda tengo lo siento soy eres "
    "te llamo mucho gusto feliz cumpleaños entiendo sí tal",
    "fr": "beaucoup bonne nuit journée oui je suis vous nous êtes ça va très bien où est c'est "
    "s'il plaît t'aime j'ai m'appelle pourquoi combien bientôt au revoir joyeux anniversaire "
    "allez moi avec demain",
    "de": "schön gute morgen tag abend nacht vielen dank nein ich bin bist du wie geht geht's dir "
    "ihnen nicht ist sind und sehr liebe dich auf wiedersehen herzlichen glückwunsch alles wo",
    "it": "ciao buona buon mille prego stai sono sei molto bene dov'è perché favore compleanno ti "
    "amo chiamo aiuto quanto",
    "pt": "muito bom boa dia tarde noite tudo bem você não estou onde fica até amanhã preciso",
    "nl": "dank je wel hoe gaat het ik jij jou niet waar tot ziens graag",
    "pl": "dzień dobry bardzo jak się masz jest nie gdzie widzenia",
    "sv": "tack så mycket morgon hur mår jag är inte",
    "tr": "teşekkür ederim evet hayır iyi geceler nerede",
    "ro": "ziua dimineața ce faci sunt unde revedere",
    "id": "pagi siang malam terima kasih apa kabar saya tidak",
    "vi": "xin cảm ơn bạn không tôi khỏe",
}
_GREETS = {word: code for code, words in _GREETINGS.items() for word in words.split()}
_LISTED = {code: frozenset(f"{_GREETINGS[code]} {_OTHERS[code]}".split()) for code in _GREETINGS}


def count_everyday_words(words: Sequence[str], language: str) -> int:
    """Count the lower-case words that are among a language's everyday ones."""
    return sum(1 for word in words if word in _LISTED.get(language, ()))


def everyday_language(words: Sequence[str]) -> str | None:
    """Return the language whose everyday words are most of these lower-case words, if any."""
    if 0 < len(words) <= 2 and words[0] in _GREETS:
        return _GREETS[words[0]]
    language = max(_LISTED, key=lambda code: count_everyday_words(words, code))
    count = count_everyday_words(list(set(words)), language)
    return language if count > max(1, len(words) / 2) else None
