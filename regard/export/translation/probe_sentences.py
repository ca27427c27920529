# ruff: noqa: RUF001
"""Sentences to check a translator on, in the commonest source languages besides English.

They say about what the English ones do, so they too hold a question, a year and a decimal.
"""

SENTENCES = {
    "zh": [
        "早上好。",
        "火车七点出发。",
        "请问在哪里可以买到博物馆的门票？",
        "她从1998年起就在这个城市当医生。",
        "去年物价上涨了3.5%，但是工资没有跟着增加。",
        "如果明天下雨，孩子们就会留在家里看他们的新书。",
        "委员会星期一表示，尽管有几名成员要求更多的时间，报告仍将在月底之前公布。",
    ],
    "es": [
        "Buenos días.",
        "El tren sale a las siete.",
        "¿Dónde puedo comprar una entrada para el museo?",
        "Ella trabaja como médica en esta ciudad desde 1998.",
        "Los precios subieron un 3,5 por ciento el año pasado, pero los salarios no.",
        "Si llueve mañana, los niños se quedarán en casa y leerán sus libros nuevos.",
        "El comité dijo el lunes que publicaría su informe antes de fin de mes, aunque varios "
        "miembros habían pedido más tiempo.",
    ],
    "ar": [
        "صباح الخير.",
        "يغادر القطار في الساعة السابعة.",
        "أين يمكنني شراء تذكرة لدخول المتحف؟",
        "تعمل طبيبة في هذه المدينة منذ عام 1998.",
        "ارتفعت الأسعار بنسبة 3.5 في المائة في العام الماضي، لكن الأجور لم ترتفع.",
        "إذا هطل المطر غدا، فسيبقى الأطفال في البيت ويقرؤون كتبهم الجديدة.",
        "قالت اللجنة يوم الاثنين إنها ستنشر تقريرها قبل نهاية الشهر، مع أن عددا من الأعضاء "
        "طلبوا مزيدا من الوقت.",
    ],
    "ru": [
        "Доброе утро.",
        "Поезд отправляется в семь.",
        "Где можно купить билет в музей?",
        "Она работает врачом в этом городе с 1998 года.",
        "В прошлом году цены выросли на 3,5 процента, а зарплаты остались прежними.",
        "Если завтра пойдёт дождь, дети останутся дома и будут читать новые книги.",
        "В понедельник комитет заявил, что опубликует доклад до конца месяца, хотя несколько его "
        "членов просили дать им больше времени.",
    ],
    "de": [
        "Guten Morgen.",
        "Der Zug fährt um sieben ab.",
        "Wo kann ich eine Karte für das Museum kaufen?",
        "Sie arbeitet seit 1998 als Ärztin in dieser Stadt.",
        "Die Preise stiegen letztes Jahr um 3,5 Prozent, aber die Löhne folgten nicht.",
        "Wenn es morgen regnet, bleiben die Kinder zu Hause und lesen ihre neuen Bücher.",
        "Der Ausschuss erklärte am Montag, er werde seinen Bericht vor Ende des Monats "
        "veröffentlichen, obwohl mehrere Mitglieder um mehr Zeit gebeten hatten.",
    ],
    "ja": [
        "おはようございます。",
        "電車は七時に出発します。",
        "博物館のチケットはどこで買えますか。",
        "彼女は1998年からこの町で医師として働いています。",
        "昨年、物価は3.5パーセント上がったが、賃金は上がらなかった。",
        "明日雨が降ったら、子どもたちは家にいて新しい本を読むでしょう。",
        "委員会は月曜日、数人の委員がもっと時間が必要だと訴えたものの、月末までに報告書を公表すると"
        "述べた。",
    ],
    "fr": [
        "Bonjour à tous.",
        "Le train part à sept heures.",
        "Où puis-je acheter un billet pour le musée ?",
        "Elle travaille comme médecin dans cette ville depuis 1998.",
        "Les prix ont augmenté de 3,5 pour cent l'an dernier, mais les salaires n'ont pas suivi.",
        "S'il pleut demain, les enfants resteront à la maison et liront leurs nouveaux livres.",
        "La commission a déclaré lundi qu'elle publierait son rapport avant la fin du mois, bien "
        "que plusieurs membres aient demandé un délai.",
    ],
    "hi": [
        "सुप्रभात।",
        "ट्रेन सात बजे निकलती है।",
        "मैं संग्रहालय का टिकट कहाँ खरीद सकता हूँ?",
        "वह 1998 से इस शहर में डॉक्टर के रूप में काम कर रही है।",
        "पिछले साल कीमतें 3.5 प्रतिशत बढ़ीं, लेकिन वेतन नहीं बढ़ा।",
        "अगर कल बारिश हुई, तो बच्चे घर पर रहेंगे और अपनी नई किताबें पढ़ेंगे।",
        "समिति ने सोमवार को कहा कि वह महीने के अंत से पहले अपनी रिपोर्ट जारी करेगी, हालांकि कई "
        "सदस्यों ने और समय मांगा था।",
    ],
    "pt": [
        "Bom dia.",
        "O trem parte às sete.",
        "Onde posso comprar um ingresso para o museu?",
        "Ela trabalha como médica nesta cidade desde 1998.",
        "Os preços subiram 3,5 por cento no ano passado, mas os salários não acompanharam.",
        "Se chover amanhã, as crianças vão ficar em casa e ler os seus livros novos.",
        "A comissão disse na segunda-feira que publicaria o relatório antes do fim do mês, embora "
        "vários membros tivessem pedido mais tempo.",
    ],
    "ko": [
        "좋은 아침입니다.",
        "기차는 일곱 시에 출발합니다.",
        "박물관 표는 어디에서 살 수 있나요?",
        "그녀는 1998년부터 이 도시에서 의사로 일해 왔습니다.",
        "지난해 물가는 3.5퍼센트 올랐지만 임금은 오르지 않았다.",
        "내일 비가 오면 아이들은 집에 머물면서 새 책을 읽을 것입니다.",
        "위원회는 여러 위원이 시간을 더 요청했지만 이달 말까지 보고서를 내겠다고 월요일에 밝혔다.",
    ],
    "it": [
        "Buongiorno.",
        "Il treno parte alle sette.",
        "Dove posso comprare un biglietto per il museo?",
        "Lavora come medico in questa città dal 1998.",
        "L'anno scorso i prezzi sono saliti del 3,5 per cento, ma i salari sono rimasti fermi.",
        "Se domani piove, i bambini resteranno a casa e leggeranno i loro libri nuovi.",
        "Lunedì la commissione ha detto che pubblicherà la relazione entro la fine del mese, anche "
        "se diversi membri avevano chiesto più tempo.",
    ],
    "th": [
        "สวัสดีตอนเช้า",
        "รถไฟออกเวลาเจ็ดโมง",
        "ฉันจะซื้อตั๋วเข้าพิพิธภัณฑ์ได้ที่ไหน",
        "เธอเป็นหมออยู่ในเมืองนี้มาตั้งแต่ปี 1998",
        "ปีที่แล้วราคาสินค้าเพิ่มขึ้นร้อยละ 3.5 แต่ค่าจ้างไม่ได้เพิ่มตาม",
        "ถ้าพรุ่งนี้ฝนตก พวกเด็กจะอยู่บ้านและอ่านหนังสือเล่มใหม่ของพวกเขา",
        "คณะกรรมการกล่าวเมื่อวันจันทร์ว่าจะเผยแพร่รายงานก่อนสิ้นเดือน แม้ว่าสมาชิกหลายคนจะขอเวลาเพิ่มก็ตาม",
    ],
    "zh-Hant": [
        "早安。",
        "火車七點出發。",
        "請問在哪裡可以買到博物館的門票？",
        "她從1998年起就在這個城市當醫生。",
        "去年物價上漲了3.5%，但是薪資沒有跟著增加。",
        "如果明天下雨，孩子們就會留在家裡看他們的新書。",
        "委員會星期一表示，儘管有幾名成員要求更多的時間，報告仍將在月底之前公布。",
    ],
}
